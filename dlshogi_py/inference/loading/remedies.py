"""The command that mends a back end, given what the computer has."""

from collections.abc import Mapping

from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.loading.gpus import OLDEST_FOR_TRITON
from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.util.errors import install_command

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
            return install_command("train")
        if gpus and cuda and (device or "").startswith("CPU"):
            return (
                f"this torch does not use the GPU; install its build for CUDA {cuda[0]}, as "
                "https://pytorch.org/get-started/locally shows"
            )
    if problem is None:
        return None
    if backend == "tensorrt":
        return _tensorrt_remedy(problem, libraries, cuda, gpus)
    if backend == "triton":
        return _triton_remedy(problem, cuda, gpus)
    if backend == "openvino" and libraries[backend] is None:
        why = (
            "this CPU has AMX, which only OpenVINO uses:" if "amx" in CAPABILITIES else "optional;"
        )
        return f"{why} {install_command('openvino')}"
    if backend in libraries and (libraries[backend] is None or "cannot import" in problem):
        return f"pip install --force-reinstall {backend}"
    return None


def _no_gpu_remedy(cuda: tuple[int, int] | None) -> str:
    action = _DRIVER if cuda is None else "unset CUDA_VISIBLE_DEVICES"
    return f"if this computer has an NVIDIA GPU, {action}"


def _triton_remedy(problem: str, cuda: tuple[int, int] | None, gpus: list[Gpu]) -> str | None:
    if cuda is None or not gpus:
        return _no_gpu_remedy(cuda)
    if gpus[0].capability < OLDEST_FOR_TRITON:
        return None  # the problem itself points to TensorRT
    if cuda[0] < _OLDEST_CUDA:
        return _DRIVER
    # The cuda-bindings that pip picks is for CUDA 13.
    older = '"cuda-bindings<13"' * (cuda[0] == _OLDEST_CUDA)
    if "assembles for CUDA" in problem:
        return f'{_DRIVER}, or keep this one and run: pip install "triton<3.10"'
    if "cannot import" in problem or "cuda-bindings is for" in problem:
        return install_command("triton", after=older)
    return None


def _tensorrt_remedy(
    problem: str, libraries: Mapping[str, str | None], cuda: tuple[int, int] | None, gpus: list[Gpu]
) -> str | None:
    if cuda is None or not gpus:
        return _no_gpu_remedy(cuda)
    if gpus[0].capability < _OLDEST_CAPABILITY:
        return "TensorRT needs a Turing GPU or newer; play a checkpoint with the torch back end"
    if cuda[0] < _OLDEST_CUDA:
        return _DRIVER
    if cuda[0] == _OLDEST_CUDA:  # the packages that pip picks are for CUDA 13
        return (
            f"{_DRIVER}, or keep this one and run: pip uninstall tensorrt tensorrt-cu13 "
            "tensorrt-cu13-bindings tensorrt-cu13-libs, and then: "
            'pip install "tensorrt-cu12>=10.8,<12" "cuda-bindings>=12.9.1,<13"'
        )
    # TensorRT-RTX does not serve every GPU, so standard TensorRT is worth a try after it.
    if libraries["tensorrt"] is None or "cannot import" in problem:
        return install_command("tensorrt", before="--upgrade")
    return None
