"""The names that users choose between. Kept apart so that listing them imports nothing heavy."""

BACKENDS = ("auto", "tensorrt", "triton", "native", "openvino", "onnxruntime", "torch")
GPU_BACKENDS = ("auto", "tensorrt", "triton", "torch")
PRECISIONS = ("auto", "int8", "fp16", "fp32")
MAX_BATCH_SIZE = 1024
MAX_THREADS = 256
