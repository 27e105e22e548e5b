"""`relabel`: new labels for old positions."""
