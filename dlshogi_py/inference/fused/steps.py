"""A network as a list of fused steps, before it is laid out in memory.

A step does the work of its kind, which gives x, and then computes
activation((x * scale + bias) * gate + shift + skip). `gate` and `shift` are vectors.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

# BOARD is no layer: it stands for the bit-packed input, which the stems read.
Kind = IntEnum(
    "Kind",
    "HANDS STEM_INT8 STEM_FLOAT CONV_INT8 CONV_FLOAT DENSE COPY DEQUANTIZE MEAN MAX POLICY VALUE "
    "BOARD",
    start=0,
)
INTEGER_KINDS = {Kind.STEM_INT8, Kind.CONV_INT8}
Activation = IntEnum("Activation", "LINEAR RELU SWISH SIGMOID RAW_SUMS", start=0)
Numbers = NDArray[np.float64] | float  # one for each channel, or one for all
SQUARES = 81
MAX_INT8_INPUTS = 3632  # past this, a sum in `native`'s Winograd kernels may not fit 32 bits


@dataclass(eq=False)
class Step:
    kind: Kind
    rows: int  # of its result: 81, or 1 for a vector
    channels: int
    source: "Tensor | None" = None
    # [outputs, inputs, 3, 3] for a convolution; [outputs, inputs, source rows or 1] for DENSE.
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

    @property
    def inputs(self) -> list["Tensor"]:
        return [t for t in (self.source, self.gate, self.shift, self.skip) if t is not None]


@dataclass(frozen=True)
class Tensor:
    """A step's result, as floats or as INT8 levels."""

    step: Step
    levels: bool = False
