"""`make gpu-check`: every check and timing that needs an NVIDIA GPU, in one run."""
