"""The `triton` back end: our own GPU kernels, in INT8 and FP16."""
