"""The builds of the kernels, one for each .cpp file, and how each wants its weights."""

from dataclasses import dataclass, replace

from dlshogi_py.inference.native.kernels import CAPABILITIES, can_run


@dataclass(frozen=True)
class KernelSet:
    name: str
    device: str
    panel: int = 16  # the outputs that one matrix product gives
    word_step: int | None = 2  # the words of a row that it takes at once; None is the whole row
    byte_step: int = 0  # the same for bytes. 0, in either, means that it has no such product
    least_byte: int = 0  # x86 takes its inputs unsigned, and Arm signed
    winograd: bool = True  # for 3x3 layers in INT8; the other way needs bytes
    inner_products: bool = False  # see inner_products.h
    tiles: bool = False  # whether INT8 layers run as tile_product.h says
    # The best batch: positions that go through the network together. They are enough to spread the
    # cost of reading the weights, and few enough to stay in a core's cache.
    batch: int = 4
    small_network_batch: int = 8  # more of those fit, and Python's turn would show otherwise

    @property
    def runs_here(self) -> bool:
        return can_run(self.name)


TILE_ROWS = 16
PORTABLE = KernelSet("portable", "CPU", word_step=None)
# The quickest first.
KERNEL_SETS = (
    KernelSet(
        "avx512_vnni",
        "CPU with AVX-512 VNNI",
        panel=32,
        byte_step=4,
        inner_products="zen5" in CAPABILITIES,
    ),
    KernelSet("avx512", "CPU with AVX-512", panel=32),
    KernelSet("avx_vnni", "CPU with AVX-VNNI", byte_step=4),
    KernelSet("avx2", "CPU with AVX2"),
    KernelSet(
        "neon_i8mm", "CPU with NEON i8mm", byte_step=8, least_byte=-128, word_step=0, winograd=False
    ),
    KernelSet(
        "neon_dotprod",
        "CPU with NEON dotprod",
        byte_step=4,
        least_byte=-128,
        word_step=0,
        winograd=False,
    ),
    PORTABLE,
)
BEST = next(kernels for kernels in KERNEL_SETS if kernels.runs_here)
# Never `BEST`: a load takes it only once it has passed the self-test and won a timing.
AMX = KernelSet(
    "amx", "CPU with AMX", panel=32, tiles=True, batch=TILE_ROWS, small_network_batch=TILE_ROWS
)
# For tests alone: the same layers on the portable vectors, with tiles in plain C++.
AMX_TWIN = replace(AMX, name="amx_twin", device="CPU imitating AMX", panel=16, word_step=None)
