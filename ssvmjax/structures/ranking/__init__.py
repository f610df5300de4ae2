"""Orders of a query's documents."""
