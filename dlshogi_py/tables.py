"""Columns of text."""

from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column. A Japanese character takes two places."""
    from rich.cells import cell_len  # `usi` must start without it

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, width: int, side: str) -> str:
        return f"{text:{side}{width - cell_len(text) + len(text)}}"

    return "\n".join("  ".join(map(padded, row, widths, align)).rstrip() for row in rows)
