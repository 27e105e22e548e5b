"""`selfplay`: games for training."""
