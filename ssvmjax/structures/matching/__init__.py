"""Matchings between rows and columns."""
