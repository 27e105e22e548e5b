"""Which steps run on the matrix unit's tiles, and how their tensors are kept within the cache."""

from collections.abc import Callable, Sequence

from dlshogi_py.inference.fused.memory import place_tensors
from dlshogi_py.inference.fused.steps import INTEGER_KINDS, SQUARES, Kind, Step, Tensor
from dlshogi_py.inference.native.kernel_sets import TILE_ROWS, KernelSet
from dlshogi_py.inference.native.weights import TILE_DEPTH, padded


def is_on_tiles(step: Step, kernels: KernelSet) -> bool:
    """Every INT8 layer but a stem of over 3x3, which reaches past the zeros between the files."""
    is_wide = step.weights is not None and step.weights.shape[3:] > (3,)
    return kernels.tiles and step.kind in INTEGER_KINDS and not is_wide


def tile_bytes(rows: int, depth: int, positions: int) -> int:
    """The size of `TileRows` in tile_rows.h."""
    lines = SQUARES + 8 if rows == SQUARES else rows
    return ((lines + 2) * positions + 2 * TILE_ROWS) * padded(depth, TILE_DEPTH)


def levels_in_tiles(steps: Sequence[Step], kernels: KernelSet) -> set[Tensor]:
    """The boards that only tiles write and read, and which so stay in the tiles' own order."""
    on_tiles = {step for step in steps if is_on_tiles(step, kernels) and step.rows == SQUARES}
    found = {step.source for step in on_tiles if step.source and step.source.step in on_tiles}
    for step in steps:
        found.difference_update([step.skip] if step in on_tiles else step.inputs)
    return found


def place_over_skips(
    steps: Sequence[Step], kernels: KernelSet, bytes_of: Callable[[Tensor], int]
) -> tuple[dict[Tensor, int], int]:
    """As `place_tensors`, but a step on tiles writes its floats over a skip that it reads last.

    For 16 positions of 192 channels, a second such tensor would be half of a Xeon core's cache.
    """
    last_read = {tensor: step for step in steps for tensor in step.inputs}
    owners: dict[Tensor, Tensor] = {}
    with_readers = []
    for step in steps:
        skip = step.skip
        is_spent = skip and not skip.levels and last_read[skip] is step
        if skip and is_spent and is_on_tiles(step, kernels) and Tensor(step) in last_read:
            owners[Tensor(step)] = owners.get(skip, skip)
        # A reader that is never run keeps the owner's place from being given up.
        readers = [Step(Kind.COPY, 1, 1, owners[x]) for x in step.inputs if x in owners]
        with_readers += [step, *readers]
    places, size = place_tensors(with_readers, lambda x: 0 if x in owners else bytes_of(x))
    return places | {tensor: places[owner] for tensor, owner in owners.items()}, size
