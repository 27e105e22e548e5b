"""The CUDA runtime with every call's status checked, and a stream with all that it owns."""

import ctypes
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.util.errors import UserError, first_line, require

Launch = Callable[[], object]  # puts some work on a stream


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


class Stream:
    def __init__(self, cuda: Cuda, device: int) -> None:
        self._cuda, self._device = cuda, device
        self._owned = ExitStack()
        self._open = True
        self.select()
        flags = cuda.api.cudaStreamNonBlocking
        self.handle = self._own("cudaStreamDestroy", "cudaStreamCreateWithFlags", flags)
        self.address = cuda.address_of(self.handle)

    def select(self) -> None:
        """The current GPU belongs to the calling thread, so each thread has to set it."""
        self._cuda.call("cudaSetDevice", self._device)

    def _own(self, destroy: str, create: str, *arguments: object) -> Any:
        handle = self._cuda.call(create, *arguments)
        self._owned.callback(self._cuda.call, destroy, handle)
        return handle

    def on_close(self, action: Callable[[], object]) -> None:
        """It is done before whatever the stream owns by now is freed."""
        self._owned.callback(action)

    def device_zeros(self, size: int) -> int:
        address = int(self._own("cudaFree", "cudaMalloc", max(size, 1)))
        self._cuda.call("cudaMemsetAsync", address, 0, max(size, 1), self.handle)
        return address

    def pinned_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        array = self._cuda.pinned(shape, dtype)
        self._owned.callback(self._cuda.call, "cudaFreeHost", array.ctypes.data)
        return array

    def event(self) -> Any:
        # A blocking event lets the waiting thread sleep instead of spin.
        flags = self._cuda.api.cudaEventDisableTiming | self._cuda.api.cudaEventBlockingSync
        return self._own("cudaEventDestroy", "cudaEventCreateWithFlags", flags)

    def upload(self, target: int, source: NDArray[Any]) -> None:
        kind, host = self._cuda.api.cudaMemcpyKind.cudaMemcpyHostToDevice, source.ctypes.data
        self._cuda.call("cudaMemcpyAsync", target, host, source.nbytes, kind, self.handle)

    def download(self, target: NDArray[Any], source: int) -> None:
        kind, host = self._cuda.api.cudaMemcpyKind.cudaMemcpyDeviceToHost, target.ctypes.data
        self._cuda.call("cudaMemcpyAsync", host, source, target.nbytes, kind, self.handle)

    def record(self, event: Any) -> None:
        self._cuda.call("cudaEventRecord", event, self.handle)
        if sys.platform == "win32":
            # Windows may hold queued work back until someone asks about it. The answer, which is
            # usually "not ready", does not matter.
            self._cuda.api.cudaStreamQuery(self.handle)

    def synchronize(self) -> None:
        self._cuda.call("cudaStreamSynchronize", self.handle)

    def captured(self, launch: Launch) -> Launch:
        """The same work as a CUDA graph, which starts all of its kernels with one call."""
        call, api, stream = self._cuda.call, self._cuda.api, self.handle
        mode = api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", stream, mode)
        try:
            launch()
        except BaseException:
            # A broken capture must be ended too, and that fails in turn: keep the first error.
            status, graph = api.cudaStreamEndCapture(stream)
            if status == api.cudaError_t.cudaSuccess:
                call("cudaGraphDestroy", graph)
            raise
        graph = self._own("cudaGraphDestroy", "cudaStreamEndCapture", stream)
        executable = self._own("cudaGraphExecDestroy", "cudaGraphInstantiate", graph, 0)
        return partial(call, "cudaGraphLaunch", executable, stream)

    def close(self) -> None:
        """After a fault on the GPU every call fails, so each step is tried and none raises."""
        was_open, self._open = self._open, False
        with suppress(UserError), self._owned:
            if was_open:
                self.select()
                self.synchronize()
