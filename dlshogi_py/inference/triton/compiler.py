"""Compiles a kernel for a kind of GPU. That needs neither the GPU nor torch."""

import re
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.compiler import ASTSource

from dlshogi_py.inference.cuda.driver import Cubin
from dlshogi_py.inference.triton import kernels
from dlshogi_py.inference.triton.program import Variant
from dlshogi_py.inference.triton.tiles import Tile
from dlshogi_py.util.errors import UserError, first_line

_WARP = 32


def fit_assembler(driver_cuda: int, capability: tuple[int, int]) -> None:
    """A driver loads no kernel that was assembled by a later major version of CUDA than its own.

    Triton brings two assemblers, and from version 3.9 it takes one of CUDA 13 for Hopper and later.
    The other knows those GPUs too.
    """

    def is_too_new(assembler: Any) -> bool:
        return int(assembler.version.partition(".")[0]) > driver_cuda

    if not is_too_new(chosen := get_ptxas(10 * capability[0] + capability[1])):
        return
    tools = triton.knobs.nvidia
    if is_too_new(tools.ptxas):
        raise UserError(
            f"NVIDIA's driver runs CUDA {driver_cuda}, and Triton {triton.__version__} assembles "
            f"for CUDA {chosen.version}; `dlshogi-py doctor` names the packages that fit"
        )
    tools.ptxas_blackwell = tools.ptxas.path


def compile_kernel(variant: Variant, tile: Tile, capability: tuple[int, int]) -> Cubin:
    """Triton keeps what it compiles in a cache of its own, so a second call is quick."""
    kernel = getattr(kernels, variant.kernel)
    pointers = {name: f"*{item}" for name, item in variant.items if item}
    fixed = {name: None for name, item in variant.items if not item} | tile.settings(variant)
    types = {"count": "i32", **pointers, **dict.fromkeys(fixed, "constexpr")}
    # Without this promise the compiler would load one number at a time.
    aligned = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in pointers}
    try:
        compiled = triton.compile(
            ASTSource(kernel, {name: types[name] for name in kernel.arg_names}, fixed, aligned),
            GPUTarget("cuda", 10 * capability[0] + capability[1], _WARP),
            # Triton's default for fusing a multiplication with an addition varies by version.
            {"num_warps": tile.warps, "num_stages": tile.stages, "enable_fp_fusion": True},
        )
    except Exception as error:  # its exception types share no base class
        raise UserError(
            f"Triton {triton.__version__} cannot compile our kernels: {first_line(error)}"
        ) from error
    about, ptx = compiled.metadata, compiled.asm["ptx"]
    if about.global_scratch_size or about.profile_scratch_size:
        raise UserError(f"Triton {triton.__version__} wants scratch memory that we do not give")
    # Triton adds pointers of its own after ours. Their number depends on its version.
    parameters = len(re.findall(r"\.param ", ptx.partition(".entry")[2].partition(")")[0]))
    return Cubin(
        compiled.asm["cubin"], about.name, _WARP * about.num_warps, about.shared, parameters, ptx
    )
