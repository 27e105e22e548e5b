"""A network as a list of fused steps, before it is laid out in memory.

A step does the work of its kind, which gives x, and then computes

    activation((x * scale + bias) * gate + shifts + embedding + skip) * factor

`gate` and `shift` are vectors. `file_shift` has a row for each file, and `rank_shift` for each
rank. Square 9 * file + rank is element [file, rank] of an ONNX tensor's last two axes.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

# BOARD is no layer: it stands for the bit-packed input, which the stems read.
Kind = IntEnum(
    "Kind",
    "HANDS STEM_INT8 STEM_FLOAT CONV_INT8 CONV_FLOAT DENSE_INT8 DENSE ATTENTION COPY DEQUANTIZE "
    "MEAN MAX POLICY VALUE BOARD",
    start=0,
)
INTEGER_KINDS = {Kind.STEM_INT8, Kind.CONV_INT8, Kind.DENSE_INT8}
DENSE_KINDS = {Kind.DENSE_INT8, Kind.DENSE}
Activation = IntEnum("Activation", "LINEAR RELU SWISH SIGMOID RAW_SUMS", start=0)
Numbers = NDArray[np.float64] | float  # one for each channel, or one for all
SQUARES = 81
MAX_INT8_INPUTS = 3632  # past this, a sum in `native`'s Winograd kernels may not fit 32 bits
MAX_INT8_DEPTH = 65_536  # of a dense layer: that many products of 255 and 128 fit 32 bits


@dataclass(frozen=True, eq=False)
class Attention:
    """Self-attention over the squares. Its step's source is floats: q, k, v and perhaps g.

    Each of those has the step's channels, head after head. For each head,

        x = softmax(sum over its channels of (q * k * weights) + bias) @ v * sigmoid(g)
    """

    heads: int
    weights: Numbers  # the scale of the scores, times any learned weights of the norms
    bias: NDArray[np.float32] | None = None  # [heads, query, key]
    epsilon: float | None = None  # if q and k are first divided by their root mean square in a head
    gated: bool = False


@dataclass(eq=False)
class Step:
    kind: Kind
    rows: int  # of its result: 81, 9 for the files or the ranks, or 1 for a vector
    channels: int
    source: "Tensor | None" = None
    # [outputs, inputs, 3, 3] for a convolution; a stem's kernel may be 5x5, 7x7 or 9x9 too.
    # [outputs, inputs, taps] for a dense layer, whose row r reads source rows r * taps + tap.
    weights: NDArray[np.floating] | None = None
    scale: Numbers = 1.0
    bias: Numbers = 0.0
    gate: "Tensor | None" = None
    shift: "Tensor | None" = None
    skip: "Tensor | None" = None
    activation: Activation = Activation.LINEAR
    slope: Numbers = 1.0
    level_step: float = 0.0  # of its INT8 result; 0 if it has none
    zero_point: int = 0  # the INT8 value that stands for zero there
    by_rank: bool = False  # a dense layer of nine rows reads source rows 9 * tap + r instead
    file_shift: "Tensor | None" = None
    rank_shift: "Tensor | None" = None
    embedding: NDArray[np.float32] | None = None  # [81, channels]
    factor: "Tensor | None" = None  # floats, of the result's shape
    attention: Attention | None = None

    @property
    def inputs(self) -> list["Tensor"]:
        shifts = (self.shift, self.file_shift, self.rank_shift)
        every = (self.source, self.gate, *shifts, self.skip, self.factor)
        return [tensor for tensor in every if tensor is not None]


@dataclass(frozen=True)
class Tensor:
    """A step's result, as floats or as INT8 levels."""

    step: Step
    levels: bool = False


def on_board_sums(taps: NDArray[np.int64]) -> NDArray[np.int64]:
    """[outputs, 3, 3] -> [file, rank, outputs], seen from the first, an inner and the last line."""
    on_board = np.array([[0, 1, 1], [1, 1, 1], [1, 1, 0]])
    return np.asarray(np.einsum("fy,rx,oyx->fro", on_board, on_board, taps))
