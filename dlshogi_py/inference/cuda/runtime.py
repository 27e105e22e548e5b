"""The CUDA runtime, with every call's status checked."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.util.errors import UserError, first_line, require


class Cuda:
    def __init__(self, extra: str = "tensorrt") -> None:
        """`extra` is the one to install if the bindings are missing."""
        self.api: Any = require("cuda.bindings.runtime", extra)
        self._utilities: Any = require("cuda.bindings.utils", extra)

    def address_of(self, handle: object) -> int:
        """For libraries that take a stream as a number."""
        return int(self._utilities.get_cuda_native_handle(handle))

    def call(self, name: str, *arguments: object) -> Any:
        """Call a runtime function and return its value, if it has one."""
        try:
            status, *values = getattr(self.api, name)(*arguments)
        except RuntimeError as error:  # the driver's library is missing
            raise UserError(f"CUDA: {name}: {first_line(error)}") from error
        if status != self.api.cudaError_t.cudaSuccess:
            raise UserError(f"CUDA: {name}: {self.api.cudaGetErrorString(status)[1].decode()}")
        return values[0] if values else None

    def check_driver(self, driver: Driver) -> None:
        if driver.cuda[0] < self.major_version():
            raise UserError(
                f"NVIDIA's driver runs CUDA {driver.cuda[0]}, and cuda-bindings is for CUDA "
                f"{self.major_version()}; `dlshogi-py doctor` names the packages that fit"
            )

    def major_version(self) -> int:
        return int(self.api.CUDART_VERSION) // 1000

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Page-locked memory, which the GPU copies without the CPU. Free with cudaFreeHost."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = self.call("cudaHostAlloc", size, self.api.cudaHostAllocPortable)
        memory = (ctypes.c_uint8 * size).from_address(int(address))
        ctypes.memset(memory, 0, size)
        return np.frombuffer(memoryview(memory), dtype).reshape(shape)
