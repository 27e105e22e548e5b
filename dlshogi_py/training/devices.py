"""The device that trains, and what differs between a CPU, a GPU and XLA."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from numpy.typing import NDArray

from dlshogi_py.util.errors import UserError, first_line, quoted

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Device:
    ways = 1  # the chips that this one process splits each batch over

    def __init__(self, device: torch.device, precision: str) -> None:
        self.torch = device
        self.precision = self._best_precision() if precision == "auto" else precision
        self.is_cuda = device.type == "cuda"
        if self.is_cuda:
            torch.cuda.set_device(device)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Sets torch's process-wide switches for one run, and puts them back."""
        if not self.is_cuda:
            yield
            return
        cudnn = torch.backends.cudnn
        before = cudnn.benchmark, cudnn.allow_tf32
        # Left to itself, cuDNN rounds the operands of FP32 convolutions to 10 bits (TF32).
        cudnn.benchmark, cudnn.allow_tf32 = True, before[1] and self.precision != "fp32"
        try:
            yield
        finally:
            cudnn.benchmark, cudnn.allow_tf32 = before
            gc.collect()  # or tensors in reference cycles would keep their memory
            torch.cuda.empty_cache()  # in the loop, other processes need the GPU next

    def _best_precision(self) -> str:
        if self.torch.type != "cuda":
            return "fp32"
        return "bf16" if torch.cuda.get_device_capability(self.torch)[0] >= 8 else "fp16"

    def put(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        if self.torch.type == "cuda":  # so that the copy does not wait for the last step
            return tensor.pin_memory().to(self.torch, non_blocking=True)
        return tensor.to(self.torch)

    def autocast(self) -> AbstractContextManager[object]:
        if self.precision not in _TYPES:
            return nullcontext()
        return torch.autocast(self.torch.type, _TYPES[self.precision])

    def end_step(self) -> None:
        """Hand the step's work to the device, if it waits for that."""


class XlaDevice(Device):
    """One process drives all the chips, each with a slice of the batch."""

    def __init__(self, precision: str) -> None:
        if precision == "fp16":
            raise UserError("XLA trains in bf16 or fp32, not fp16")
        self._xla = importlib.import_module("torch_xla")
        self._runtime = importlib.import_module("torch_xla.runtime")
        self._spmd = importlib.import_module("torch_xla.distributed.spmd")
        self.ways = self._runtime.global_runtime_device_count()
        if self.ways > 1:
            self._runtime.use_spmd()
            self._mesh = self._spmd.Mesh(list(range(self.ways)), (self.ways,), ("batch",))
        super().__init__(self._xla.device(), precision)

    def _best_precision(self) -> str:
        return "bf16" if self._runtime.device_type() == "TPU" else "fp32"

    def put(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = super().put(array)
        if self.ways > 1:
            self._spmd.mark_sharding(tensor, self._mesh, ("batch", *[None] * (array.ndim - 1)))
        return tensor

    def end_step(self) -> None:
        self._xla.sync()


def pick_device(name: str, precision: str = "auto") -> Device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        if name == "xla":
            return XlaDevice(precision)
        rank = os.environ.get("LOCAL_RANK")
        probe = torch.zeros(1, device=f"cuda:{rank}" if name == "cuda" and rank else name)
        probe.item()  # some devices take a tensor but cannot compute
        return Device(probe.device, precision)
    except (RuntimeError, AssertionError, ImportError) as error:
        hint = "; install the torch-xla that matches your torch" * (name == "xla")
        raise UserError(f"cannot train on {quoted(name)}: {first_line(error)}{hint}") from error
