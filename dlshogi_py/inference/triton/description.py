"""`triton`, as loading and `doctor` see it."""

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
from dlshogi_py.util.errors import UserError, install_command, require

_OLDEST_CAPABILITY = (8, 0)  # Ampere: Triton compiles no INT8 product for older GPUs


def _interprets() -> bool:
    return bool(require("triton", "triton").knobs.runtime.interpret)


class Triton(Description):
    name = "triton"
    modules = ("triton",)
    libraries = ("triton triton-windows pytorch-triton", "cuda-bindings")

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        if request.backend == self.name and _interprets():
            from dlshogi_py.inference.triton.interpreter import InterpretedEvaluator

            # Its times mean nothing, so the precision `auto` is INT8 wherever that is exact enough.
            model = forms.int8(own_kernels=True) or forms.source
            return self._ways(InterpretedEvaluator, {"its interpreter": model})
        try:
            gpus = (driver := Driver()).select(request.devices)
        except UserError as error:
            hint = "with TRITON_INTERPRET=1 its kernels run on the CPU, slowly"
            raise UserError(f"{error}; {hint}") from error
        for gpu in gpus:
            if gpu.capability < _OLDEST_CAPABILITY:
                raise UserError(
                    f"triton needs a GPU from Ampere (RTX 30, A100) on, and {gpu.name} is older; "
                    f"use TensorRT: {install_command('tensorrt')}"
                )
        if request.precision == "fp32" and request.backend == "auto":
            raise UserError("it has no fp32")
        if _interprets():
            raise UserError("TRITON_INTERPRET is set, and its interpreter runs only by name")
        from dlshogi_py.inference.triton.backend import TritonEvaluator
        from dlshogi_py.inference.triton.compiler import fit_assembler

        cuda = Cuda("triton")
        cuda.check_driver(driver)
        for gpu in gpus:
            fit_assembler(driver.cuda[0], gpu.capability)
        models = {"fp16": forms.floats, "int8": forms.int8(own_kernels=True)}
        open_ = partial(TritonEvaluator, cuda=cuda, gpus=gpus)
        return self._ways(open_, models, [driver.cuda, *(gpu.name for gpu in gpus)])

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        cuda, gpus, _ = nvidia_state()
        if not problem:
            return None
        if not gpus:
            return no_gpu_remedy(cuda)
        if gpus[0].capability < _OLDEST_CAPABILITY:
            return None  # the problem itself points to TensorRT
        if cuda < OLDEST_CUDA:
            return NEW_DRIVER
        if "assembles for CUDA" in problem:
            return f'{NEW_DRIVER}, or keep this one and run: pip install "triton<3.10"'
        if "cannot import" in problem or "cuda-bindings is for" in problem:
            # The cuda-bindings that pip picks is for CUDA 13.
            return install_command("triton", after='"cuda-bindings<13"' * (cuda == OLDEST_CUDA))
        return None


DESCRIPTIONS = [Triton()]
