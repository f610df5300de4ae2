"""Linear chains, with all their labels given or only some."""
