"""The back ends on general CPU runtimes: ONNX Runtime and OpenVINO."""
