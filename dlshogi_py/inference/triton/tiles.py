"""The sizes of tile that a kernel may be compiled for."""

from dataclasses import dataclass

from dlshogi_py.inference.triton.program import Variant


@dataclass(frozen=True)
class Tile:
    """One program of a kernel computes `m` rows by `n` columns, summing `k` inputs at a time."""

    m: int
    n: int
    k: int = 32
    warps: int = 4
    stages: int = 3  # of loads in flight

    def programs(self, variant: Variant, count: int) -> int:
        """How many cover a batch of `count`."""
        if variant.kernel == "attention":
            return int(count * variant["HEADS"] * -(-variant["ROWS"] // self.m))
        return int(-(-count * variant["ROWS"] // self.m) * -(-variant["WIDTH"] // self.n))

    def settings(self, variant: Variant) -> dict[str, int | str]:
        """All of the kernel's upper-case arguments."""
        depth = {"TILE_K": self.k} if variant.kernel == "product" else {}
        return {**dict(variant.settings), "TILE_M": self.m, "TILE_N": self.n, **depth}


def candidates(variant: Variant) -> list[Tile]:
    """The first is a sound choice on any card. Only the trunk is worth timing others for."""
    if variant.kernel == "attention":
        return [Tile(32, 16 if variant["SIZE"] <= 16 else 32, stages=2)]
    if variant.kernel == "gather":
        return [Tile(32, 32) if variant["ROWS"] == 81 else Tile(4, 32)]
    depth, width = variant["DEPTH"], variant["WIDTH"]
    n = 32 if width % 64 and width < 128 else 64
    if variant["ROWS"] < 81:  # few rows, so small tiles, or most of the GPU would have none
        return [Tile(16, 32, 128 if depth >= 128 else 32)]

    # Loads are quickest when a tile's row is 128 bytes, but padding the depth would waste sums.
    deepest = 128 if variant["weights"] == "i8" else 64
    k = next(size for size in (128, 64, 32) if size <= deepest and depth % size == 0)
    if variant["TAPS"] == 1:
        return [Tile(64, n, k)]
    if variant["gate"] or variant["shift"]:  # loading these takes the registers of a large tile
        return [Tile(64, n, k, 4, 4), Tile(128, n, k, 8, 3)]
    # Small tiles fill the GPU with a small batch; large ones load fewer bytes for each sum.
    tiles = [Tile(64, n, k, 4, 4), Tile(128, n, k, 4, 4), Tile(256, n, min(k, 64), 8, 3)]
    if width > 64:
        tiles.append(Tile(128, 128, k, 8, 3))
    return tiles
