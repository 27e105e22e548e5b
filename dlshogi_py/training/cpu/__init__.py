"""Training's own kernels for a CPU with AVX2."""
