"""The names that users choose between. Kept apart so that listing them imports nothing heavy."""

# Each back end, the preferred ones first, and the folder whose description.py describes it.
NVIDIA_BACKENDS = {"tensorrt": "tensorrt", "triton": "triton"}
PROVIDER_BACKENDS = dict.fromkeys(("webgpu", "coreml", "directml", "cuda"), "providers")
CPU_BACKENDS = {"native": "native", "openvino": "runtimes", "onnxruntime": "runtimes"}
FOLDERS = NVIDIA_BACKENDS | PROVIDER_BACKENDS | CPU_BACKENDS | {"torch": "torch"}

BACKENDS = ("auto", *FOLDERS)
GPU_BACKENDS = tuple(name for name in BACKENDS if name not in CPU_BACKENDS)  # that may use one
PRECISIONS = ("auto", "int8", "fp16", "fp32")
MAX_BATCH_SIZE = 1024
MAX_THREADS = 256
