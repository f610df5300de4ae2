"""The experiments of published papers. ``python -m paper_repro`` lists and runs them."""
