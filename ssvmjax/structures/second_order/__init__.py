"""Chains that score three labels in a row."""
