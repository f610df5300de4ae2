"""Small helpers that know nothing of models: pytrees, checks, memory, files and XLA."""
