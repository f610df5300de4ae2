"""The parts of the n-slack cutting-plane method. They run on the host, in float64."""
