"""Loads compiled kernels onto the current GPU, and launches them, through NVIDIA's driver."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.util.errors import UserError

_MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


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
