"""The names that users choose between. Kept apart so that listing them imports nothing heavy."""

BACKENDS = ("auto", "tensorrt", "triton", "native", "openvino", "onnxruntime", "torch")
GPU_BACKENDS = ("auto", "tensorrt", "triton", "torch")
FINE_BACKENDS = ("native", "triton")  # which run the fine form of an INT8 file
PRECISIONS = ("auto", "int8", "fp16", "fp32")
MAX_BATCH_SIZE = 1024
MAX_THREADS = 256
