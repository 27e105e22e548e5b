"""The command that mends a back end, given what the computer has."""

from collections.abc import Mapping

from dlshogi_py.inference.cuda.driver import Gpu

_DRIVER = "install NVIDIA's current driver from https://www.nvidia.com/drivers"
_OLDEST_CAPABILITY = (7, 5)  # Turing, for TensorRT 10.5 and later
_OLDEST_CUDA = 12


def remedy_for(
    backend: str,
    problem: str | None,
    device: str | None,
    libraries: Mapping[str, str | None],
    cuda: tuple[int, int] | None,
    gpus: list[Gpu],
) -> str | None:
    """`cuda` is the newest version that the driver runs. None: no installation would help."""
    if backend == "torch":
        if libraries["torch"] is None:
            return 'pip install ".[train]" in the source folder'
        if gpus and cuda and (device or "").startswith("CPU"):
            return (
                f"this torch does not use the GPU; install its build for CUDA {cuda[0]}, as "
                "https://pytorch.org/get-started/locally shows"
            )
    if problem is None:
        return None
    if backend == "tensorrt":
        return _tensorrt_remedy(problem, libraries, cuda, gpus)
    if backend == "openvino" and libraries[backend] is None:
        return (
            'optional; for a CPU with VNNI or AMX, pip install ".[openvino]" in the source folder'
        )
    if backend in libraries and (libraries[backend] is None or "cannot import" in problem):
        return f"pip install --force-reinstall {backend}"
    return None


def _tensorrt_remedy(
    problem: str, libraries: Mapping[str, str | None], cuda: tuple[int, int] | None, gpus: list[Gpu]
) -> str | None:
    if cuda is None:
        return f"if this computer has an NVIDIA GPU, {_DRIVER}"
    if not gpus:
        return "if this computer has an NVIDIA GPU, unset CUDA_VISIBLE_DEVICES"
    if gpus[0].capability < _OLDEST_CAPABILITY:
        return "TensorRT needs a Turing GPU or newer; play a checkpoint with the torch back end"
    if cuda[0] < _OLDEST_CUDA:
        return _DRIVER
    if cuda[0] == _OLDEST_CUDA:  # the packages that pip picks are for CUDA 13
        return (
            f"{_DRIVER}, or keep this one and run: pip uninstall tensorrt tensorrt-cu13 "
            "tensorrt-cu13-bindings tensorrt-cu13-libs && "
            'pip install "tensorrt-cu12>=10,<12" "cuda-bindings>=12.8,<13"'
        )
    # TensorRT-RTX does not serve every GPU, so standard TensorRT is worth a try after it.
    if libraries["tensorrt"] is None or "cannot import" in problem:
        return 'pip install --upgrade ".[tensorrt]" in the source folder'
    return None
