"""Tables, pictures and pages. Each imports its slow library only when it is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column. A Japanese character takes two places."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, width: int, side: str) -> str:
        return f"{text:{side}{width - cell_len(text) + len(text)}}"

    return "\n".join("  ".join(map(padded, row, widths, align)).rstrip() for row in rows)


BLUE = "#1668b0"


@contextmanager
def picture(png: BinaryIO) -> Iterator["Axes"]:
    """Axes to draw on, written as a PNG when the block ends."""
    from matplotlib.figure import Figure

    figure = Figure((8, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    yield axes
    figure.savefig(png, format="png", metadata={"Software": None})


def render_page(template: str, **values: Any) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dlshogi_py", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(template).render(values).encode("utf-8", "replace")
