import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

def suits(products: str, channels: int) -> bool:
    """Whether these `Products` of passes.h run here, and take that many channels."""

def spread_weights(taps: Floats, reverse: bool, points: Floats) -> None: ...
def gather_weights(points: Floats, taps: Floats) -> None: ...
def convolve(x: Floats, points: Floats, y: Floats, products: str) -> None: ...
def add_weight_gradient(x: Floats, dy: Floats, points: Floats, products: str) -> None: ...
def add_moments(y: Floats, sums: NDArray[np.float64]) -> None: ...
def activate(y: Floats, terms: Floats, skip: Floats | None, swish: bool, out: Floats) -> None:
    """`terms` is each channel's scale and shift."""

def deactivate(
    y: Floats,
    terms: Floats,
    skip: Floats | None,
    swish: bool,
    dout: Floats,
    dz: Floats,
    sums: NDArray[np.float64],
) -> None: ...
def mix(dz: Floats, y: Floats, factors: Floats, dy: Floats) -> None: ...
