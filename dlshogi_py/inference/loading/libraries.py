"""The libraries behind the back ends, and which versions are installed."""

import importlib.metadata

# Each library, and the other names that it is published under.
LIBRARIES = {
    "numpy": (),
    "onnx": (),
    "onnxruntime": ("onnxruntime-gpu", "onnxruntime-directml"),
    "openvino": (),
    "torch": (),
    "tensorrt": ("tensorrt-cu13", "tensorrt-cu12"),
    "tensorrt-rtx": ("tensorrt-rtx-cu13", "tensorrt-rtx-cu12"),
    "triton": ("triton-windows", "pytorch-triton"),
    "cuda-bindings": (),
}


def version_of(library: str) -> str | None:
    """None if it is not installed, or is not one of LIBRARIES."""
    for name in (library, *LIBRARIES[library]) if library in LIBRARIES else ():
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None
