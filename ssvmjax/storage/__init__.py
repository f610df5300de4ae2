"""What is kept on disk, and how the files of earlier releases are read. It imports no JAX."""
