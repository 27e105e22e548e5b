"""What the back ends on NVIDIA GPUs share: the driver, streams, buffers and CUDA graphs."""
