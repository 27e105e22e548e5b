"""`tensorrt`, as loading and `doctor` see it."""

from functools import partial

from dlshogi_py.inference.cuda.driver import (
    NEW_DRIVER,
    OLDEST_CUDA,
    Driver,
    no_gpu_remedy,
    nvidia_state,
)
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.description import Description, Way
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.backend import TensorRtEvaluator
from dlshogi_py.inference.tensorrt.module import import_tensorrt
from dlshogi_py.inference.tensorrt.plan import check_gpu, runs_int8
from dlshogi_py.util.errors import install_command

_OLDEST_CAPABILITY = (7, 5)  # Turing, for TensorRT 10.5 and later


class TensorRt(Description):
    name = "tensorrt"
    modules = ("tensorrt", "tensorrt_rtx")
    libraries = (*(f"{x} {x}-cu13 {x}-cu12" for x in (name, "tensorrt-rtx")), "cuda-bindings")

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        gpus = (driver := Driver()).select(request.devices)
        trt, cuda = import_tensorrt(), Cuda("tensorrt")
        cuda.check_driver(driver)
        for gpu in gpus:
            check_gpu(trt, gpu, int8=forms.int8_only)
        models = {"fp32" if request.precision == "fp32" else "fp16": forms.floats}
        if all(runs_int8(trt, gpu) for gpu in gpus):
            # TensorRT may not fuse the accurate form into its convolutions. Only the card can tell.
            models |= {"int8": forms.int8(), "symmetric int8": forms.symmetric()}
        open_ = partial(TensorRtEvaluator, trt=trt, cuda=cuda, gpus=gpus)
        return self._ways(open_, models, [driver.cuda, *(gpu.name for gpu in gpus)])

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        cuda, gpus, _ = nvidia_state()
        if not problem:
            return None
        if not gpus:
            return no_gpu_remedy(cuda)
        if gpus[0].capability < _OLDEST_CAPABILITY:
            return "TensorRT needs a Turing GPU or newer; play a checkpoint with the torch back end"
        if cuda < OLDEST_CUDA:
            return NEW_DRIVER
        if cuda == OLDEST_CUDA:  # the packages that pip picks are for CUDA 13
            return (
                f"{NEW_DRIVER}, or keep this one and run: pip uninstall tensorrt tensorrt-cu13 "
                "tensorrt-cu13-bindings tensorrt-cu13-libs, and then: "
                'pip install "tensorrt-cu12>=10.8,<12" "cuda-bindings>=12.9.1,<13"'
            )
        # TensorRT-RTX does not serve every GPU, so standard TensorRT is worth a try after it.
        if not self.versions()[self.name] or "cannot import" in problem:
            return install_command("tensorrt", before="--upgrade")
        return None


DESCRIPTIONS = [TensorRt()]
