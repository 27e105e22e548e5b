"""Which GPU back ends are installed, found without importing them."""

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.util.errors import UserError, is_installed

# The back ends that run ONNX models on a GPU, the preferred one first, and their modules.
GPU_MODULES = {"tensorrt": ("tensorrt", "tensorrt_rtx"), "triton": ("triton",)}
OLDEST_FOR_TRITON = (8, 0)  # Ampere: Triton compiles no INT8 product for older GPUs


def installed_gpu_backends() -> list[str]:
    return [name for name, modules in GPU_MODULES.items() if is_installed(*modules)]


def usable_gpus() -> int:
    """How many GPUs an ONNX model could run on here. Loading it may still fail."""
    try:
        return len(Driver().gpus()) if installed_gpu_backends() and is_installed("cuda") else 0
    except UserError:
        return 0
