class DirectRunner:
    """Computes one slot's rows in the calling thread. It cannot fail."""
