"""A graph as a list of fused steps: what `native` and `triton` both run."""
