"""Our ctypes calls, received by C functions that are compiled against NVIDIA's own cuda.h."""

import ctypes
import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

from dlshogi_py.inference.cuda import driver
from dlshogi_py.inference.cuda.driver import Cubin, Kernel

RECORDER = r"""
#include <cuda.h>
#include <stdio.h>
#include <string.h>
char heard[1000];
#define SAY(...) (sprintf(heard + strlen(heard), __VA_ARGS__), CUDA_SUCCESS)
CUresult cuDriverGetVersion(int *version) { *version = 13000; return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule *module, const void *code) {
    *module = (CUmodule)0x1100000001;
    return SAY("load %s;", (const char *)code + 2);
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)0x2200000002;
    return SAY("get %p %s;", (void *)module, name);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
    int shared = which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    return SAY("set %p %d %d;", (void *)function, shared, value);
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned tx,
        unsigned ty, unsigned tz, unsigned shared, CUstream stream, void **given, void **extra) {
    return SAY("launch %p %ux%ux%u %ux%ux%u %u %p %d %llx %llx %d;", (void *)function, x, y, z, tx,
        ty, tz, shared, (void *)stream, *(int *)given[0], *(CUdeviceptr *)given[1],
        *(CUdeviceptr *)given[2], extra == NULL);
}
CUresult cuModuleUnload(CUmodule module) { return SAY("unload %p", (void *)module); }
"""


def test_every_argument_arrives_whole(tmp_path, monkeypatch):
    triton = importlib.util.find_spec("triton")
    if triton is None or not shutil.which("cc"):
        pytest.skip("needs a C compiler, and the cuda.h that comes with Triton")
    headers = Path(triton.origin).parent / "backends/nvidia/include"
    command = ["cc", "-shared", "-fPIC", "-I", headers, "-x", "c", "-", "-o", tmp_path / "c.so"]
    subprocess.run(command, input=RECORDER, text=True, check=True)
    library = ctypes.CDLL(str(tmp_path / "c.so"))
    monkeypatch.setattr(driver, "open_library", lambda: library)

    kernel = Kernel(driver.Driver(), Cubin(b"x\0code", "product", 256, 65536, parameters=3))
    kernel.launch(7, 5, [0x7F00_0000_0040], stream=0x33_0000_0003)
    kernel.close()
    assert (ctypes.c_char * 1000).in_dll(library, "heard").value.decode().split(";") == [
        "load code",
        "get 0x1100000001 product",
        "set 0x2200000002 1 65536",
        "launch 0x2200000002 7x1x1 256x1x1 65536 0x3300000003 5 7f0000000040 0 1",
        "unload 0x1100000001",
    ]
