"""Training's own kernels for x86 CPUs."""
