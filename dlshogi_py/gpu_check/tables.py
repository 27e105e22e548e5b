"""A run's results as Markdown, ready for docs/performance.md."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    for cells in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(str(cell).replace('|', '/') for cell in cells)} |"
    yield ""


def _rate(row: Mapping[str, Any], way: str) -> str:
    ratio = f" ({row['ratios'][way]:.2f}x)" if row["ratios"] else ""
    return f"{row['rates'][way]:,.0f}{ratio}"


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    versions = ", ".join(f"{name} {x}" for name, x in report["libraries"].items() if x)
    yield from (f"## {report['gpu']}", "", f"{report['cores']} cores; {versions}.", "")
    yield from (report["verdict"], "")
    parts = report["parts"]
    rows = [[name, x["status"], f"{x['seconds']:.0f}", x["summary"]] for name, x in parts.items()]
    yield from _table(["Part", "Result", "Seconds", "Found"], rows)
    for name, part in parts.items():
        if name.startswith("speeds") and "rows" in part:
            ways = list(part["rows"][0]["rates"])
            peer = "torch's best" if "torch fp16" in ways else "native's INT8 on the CPU"
            yield from (f"### {name}", "", f"Positions a second, and the ratio to {peer}.", "")
            rows = [[x["batch_size"], *(_rate(x, way) for way in ways)] for x in part["rows"]]
            yield from _table(["Batch", *ways], rows)
        elif "rows" in part:
            rows = [
                [x["threads"], f"{x['nps']:,.0f}", f"{x['evaluations']:,.0f}", f"{x['busy']:.0%}"]
                for x in part["rows"]
            ]
            yield from (f"### {name}", "")
            yield from _table(
                ["Threads", "Playouts a second", "Evaluations a second", "Busy"], rows
            )


def markdown(report: Mapping[str, Any]) -> str:
    return "\n".join(_lines(report))
