"""The pieces that several solvers share."""
