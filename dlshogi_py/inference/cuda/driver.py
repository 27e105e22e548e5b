"""NVIDIA's driver, asked directly: that is quick, and needs no package."""

import ctypes
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dlshogi_py.util.errors import UserError

NEW_DRIVER = "install NVIDIA's current driver from https://www.nvidia.com/drivers"
OLDEST_CUDA = 12
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: tuple[int, int]


def open_library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class Driver:
    def __init__(self) -> None:
        try:
            self._library = open_library()
        except OSError as error:
            raise UserError("there is no NVIDIA driver on this computer") from error
        version = self._number("cuDriverGetVersion")
        self.cuda = version // 1000, version % 1000 // 10  # the newest CUDA that it runs

    def gpus(self) -> list[Gpu]:
        status = self._library.cuInit(0)
        if status == _NO_DEVICE:
            return []
        self._check("cuInit", status)
        return [self._describe(index) for index in range(self._number("cuDeviceGetCount"))]

    def select(self, indices: tuple[int, ...]) -> list[Gpu]:
        gpus = self.gpus()
        if max(indices) >= len(gpus):
            raise UserError(
                f"there is no GPU {max(indices)}: this computer has {len(gpus)}, counted from 0"
            )
        return [gpus[index] for index in indices]

    def call(self, function: str, *arguments: object) -> None:
        """For work on a GPU, where a failure need not mean that the driver is broken."""
        if status := getattr(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.pointer(text))
            raise UserError(f"CUDA: {function}: {(text.value or b'').decode() or status}")

    def _describe(self, index: int) -> Gpu:
        device = self._number("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        self._check("cuDeviceGetName", self._library.cuDeviceGetName(name, len(name), device))
        major, minor = (self._number("cuDeviceGetAttribute", n, device) for n in _CAPABILITY)
        return Gpu(index, name.value.decode(errors="replace"), (major, minor))

    def _number(self, function: str, *arguments: int) -> int:
        number = ctypes.c_int()
        self._check(function, getattr(self._library, function)(ctypes.pointer(number), *arguments))
        return number.value

    @staticmethod
    def _check(function: str, status: int) -> None:
        if status:
            raise UserError(
                f"NVIDIA's driver fails ({function}: error {status}); "
                "restart the computer if the driver was updated, or else install it again"
            )


def nvidia_state() -> tuple[int, list[Gpu], str]:
    """The driver's major version of CUDA, or 0 if it does not work; its GPUs; and it in words."""
    try:
        driver = Driver()
        return driver.cuda[0], driver.gpus(), "NVIDIA's, for CUDA up to {}.{}".format(*driver.cuda)
    except UserError as error:
        return 0, [], str(error)


def no_gpu_remedy(cuda: int) -> str:
    action = "unset CUDA_VISIBLE_DEVICES" if cuda else NEW_DRIVER
    return f"if this computer has an NVIDIA GPU, {action}"


@dataclass(frozen=True)
class Cubin:
    """A kernel that takes a 32-bit count and then pointers."""

    code: bytes
    name: str
    threads: int  # of a block
    shared_bytes: int
    parameters: int
    ptx: str = ""  # the assembly that it was made from


class Kernel:
    def __init__(self, driver: Driver, cubin: Cubin) -> None:
        self._driver, self._cubin = driver, cubin
        self._module, self._function = ctypes.c_void_p(), ctypes.c_void_p()
        driver.call("cuModuleLoadData", ctypes.pointer(self._module), cubin.code)
        try:
            name = cubin.name.encode()
            driver.call("cuModuleGetFunction", ctypes.pointer(self._function), self._module, name)
            # A kernel must ask for more than 48 kB. This fails if the GPU has too little.
            driver.call(
                "cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_BYTES, cubin.shared_bytes
            )
        except UserError:
            self.close()
            raise

    def launch(self, blocks: int, count: int, addresses: Sequence[int], stream: int) -> None:
        """Pointers that it takes beyond `addresses` are null."""
        cubin = self._cubin
        nulls = [0] * (cubin.parameters - 1 - len(addresses))
        values = [ctypes.c_int32(count), *map(ctypes.c_uint64, (*addresses, *nulls))]
        arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = (blocks, 1, 1, cubin.threads, 1, 1, cubin.shared_bytes)
        self._driver.call(
            "cuLaunchKernel", self._function, *sizes, ctypes.c_void_p(stream), arguments, None
        )

    def close(self) -> None:
        with suppress(UserError):  # after a fault on the GPU every call fails
            self._driver.call("cuModuleUnload", self._module)
