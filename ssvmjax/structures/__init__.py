"""A folder or a file for each structure: its decoders, its model and its losses on arrays."""
