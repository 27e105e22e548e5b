"""`compare`: INT8 against FP16, and its report."""
