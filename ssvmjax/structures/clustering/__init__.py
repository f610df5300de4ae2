"""Clusterings of mentions, as in coreference."""
