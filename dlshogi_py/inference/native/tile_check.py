"""The self-test of a set of kernels on tiles: a few layers, which must come out bit for bit."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import SQUARES, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.kernel_sets import BEST, TILE_ROWS, KernelSet
from dlshogi_py.inference.native.kernels import Runner
from dlshogi_py.inference.native.layout import lay_out
from dlshogi_py.rules.features import LABELS
from dlshogi_py.util.errors import UserError

_CHANNELS = 72  # more than a row of a tile, and no whole number of panels
_COUNTS = (1, 3, TILE_ROWS)  # whose tiles hold several files, several squares, and one square


def _steps(random: np.random.Generator) -> list[Step]:
    def layer(kind: Kind, source: Step | None, *shape: int, skip: Tensor | None = None) -> Step:
        weights = random.integers(-128, 128, shape).astype(np.float32)
        levels = Tensor(source, levels=True) if source else None
        return Step(
            *(kind, SQUARES, len(weights), levels, weights),
            scale=2e-5 if source else 1e-3,
            skip=skip,
            activation=Activation.SWISH,
            level_step=0.02,
            zero_point=-114,
        )

    stem = layer(Kind.STEM_INT8, None, _CHANNELS, 62, 3, 3)
    block = layer(Kind.CONV_INT8, stem, _CHANNELS, _CHANNELS, 3, 3, skip=Tensor(stem))
    head = layer(Kind.DENSE_INT8, block, LABELS // SQUARES, _CHANNELS, 1)
    return [stem, block, head, Step(Kind.POLICY, SQUARES, head.channels, Tensor(head))]


def _logits(kernels: KernelSet) -> NDArray[np.float32]:
    random, slot = np.random.default_rng(0), Slot.allocate(TILE_ROWS)
    program = lay_out(_steps(random), TILE_ROWS, kernels=kernels)
    runner, found = Runner(program, aligned_bytes(program.memory_bytes), slot), []
    for count in _COUNTS:
        slot.packed[:] = random.integers(0, 256, slot.packed.shape)
        runner.run(count)
        found.append(slot.policy[:count].copy())
    return np.concatenate(found)


@cache
def check_tiles(kernels: KernelSet) -> None:
    if not np.array_equal(_logits(kernels), _logits(BEST)):
        raise UserError(f"on a {kernels.device}, its sums differ from those on a {BEST.device}")
