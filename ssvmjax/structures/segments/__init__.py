"""Sequences that are cut into labelled segments."""
