"""One example at a time: the model contract, and the objectives that follow from it."""
