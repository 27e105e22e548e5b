"""Reading, checking and rewriting ONNX graphs, and running them as the reference."""
