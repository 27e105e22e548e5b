"""The `torch` back end, which plays checkpoints."""
