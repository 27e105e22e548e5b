"""The back ends on ONNX Runtime's execution providers: WebGPU, Core ML, DirectML and CUDA."""
