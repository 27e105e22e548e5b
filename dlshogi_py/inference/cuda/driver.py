"""NVIDIA's driver, asked directly: that is quick, and needs no package."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

from dlshogi_py.util.errors import UserError

NEW_DRIVER = "install NVIDIA's current driver from https://www.nvidia.com/drivers"
OLDEST_CUDA = 12
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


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
