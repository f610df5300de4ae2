"""Chains and graphs whose labels each have several hidden states."""
