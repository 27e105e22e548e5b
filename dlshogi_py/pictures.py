"""Charts that are saved as pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE = "#1668b0"


@contextmanager
def picture(png: BinaryIO) -> Iterator[Axes]:
    """Axes to draw on, written as a PNG when the block ends."""
    figure = Figure((8, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    yield axes
    figure.savefig(png, format="png", metadata={"Software": None})
