"""Compiles a kernel for a kind of GPU. That needs neither the GPU nor torch."""

import re

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dlshogi_py.errors import UserError, first_line
from dlshogi_py.inference.cuda.modules import Cubin
from dlshogi_py.inference.triton import kernels
from dlshogi_py.inference.triton.program import Variant
from dlshogi_py.inference.triton.tiles import Tile

_WARP = 32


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
            {"num_warps": tile.warps, "num_stages": tile.stages},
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
