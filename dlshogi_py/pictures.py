"""Charts that are saved as pictures."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dlshogi_py.files import write_whole

BLUE = "#1668b0"


@contextmanager
def picture(path: Path) -> Iterator[Axes]:
    """Axes to draw on, saved as a PNG when the block ends."""
    figure = Figure((8, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    yield axes
    content = io.BytesIO()
    figure.savefig(content, format="png", metadata={"Software": None})
    write_whole(path, content.getvalue())
