"""Models from a user's own functions."""
