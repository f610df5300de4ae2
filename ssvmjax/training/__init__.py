"""The host loops that run a solver, and what they keep and report."""
