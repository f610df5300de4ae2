"""Labels on the nodes of a graph, and label sets."""
