"""A tournament's ratings and cross table, as text and as a page."""

from html import escape
from typing import Any

from dlshogi_py.arena.releases import release_changes
from dlshogi_py.errors import counts_text
from dlshogi_py.tables import text_table

_RATINGS = "Elo against the mean of all the engines"
_CROSS_TABLE = "Wins, draws and losses of each row against each column"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 60em; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ccc; padding: .3em .7em; text-align: right; white-space: nowrap }
th:nth-child(2), td:nth-child(2) { text-align: left }
div { overflow-x: auto }
"""

Rows = list[list[str]]


def _ratings(result: dict[str, Any]) -> Rows:
    rows = [["", "engine", "Elo", "95% interval", "games", "won", "drawn", "lost", "score"]]
    for rank, x in enumerate(result["ratings"], 1):
        low, high = map(round, x["elo_interval"])
        counts = [str(x[key]) for key in ("games", "wins", "draws", "losses")]
        score = f"{(x['wins'] + x['draws'] / 2) / x['games']:.1%}"
        elo = [f"{round(x['elo']):+}", f"{low:+} to {high:+}"]
        rows.append([str(rank), x["name"], *elo, *counts, score])
    return rows


def _cross_table(result: dict[str, Any]) -> Rows:
    names, cells = [x["name"] for x in result["ratings"]], {}
    for x in result["pairings"]:
        first, second = x["engines"]
        cells[first, second] = f"{x['wins']}-{x['draws']}-{x['losses']}"
        cells[second, first] = f"{x['losses']}-{x['draws']}-{x['wins']}"
    return [["", "engine", *(str(rank) for rank in range(1, len(names) + 1))]] + [
        [str(rank), name, *(cells.get((name, other), ".") for other in names)]
        for rank, name in enumerate(names, 1)
    ]


def _notes(result: dict[str, Any]) -> list[str]:
    notes = [f"{x['name']}: {x['runs']}" for x in result["ratings"] if x["runs"]]
    notes += [
        f"Forfeited by {x['name']}: {counts_text(x['faults'])}"
        for x in result["ratings"]
        if x["faults"]
    ]
    notes += [
        f"{' against '.join(x['engines'])}: {change}"
        for x in result["pairings"]
        for change in release_changes(x["releases"])
    ]
    return notes + [
        f"Duplicate games between {' and '.join(x['engines'])}: {x['duplicates']}"
        for x in result["pairings"]
        if x["duplicates"]
    ]


def _tables(result: dict[str, Any]) -> dict[str, Rows]:
    return {_RATINGS: _ratings(result), _CROSS_TABLE: _cross_table(result)}


def text_report(result: dict[str, Any]) -> str:
    parts = [
        f"{title}\n{text_table(rows, '><' + '>' * len(rows[0]))}"
        for title, rows in _tables(result).items()
    ]
    return "\n\n".join([*parts, "\n".join(_notes(result))]).rstrip()


def html_page(result: dict[str, Any]) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    tables = "".join(
        f"<h2>{title}</h2>\n<div><table>\n{row(rows[0], 'th')}"
        + "".join(row(cells, "td") for cells in rows[1:])
        + "</table></div>\n"
        for title, rows in _tables(result).items()
    )
    notes = "".join(f"<p>{escape(note)}</p>\n" for note in _notes(result))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Tournament</title>\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<style>{_STYLE}</style>\n<h1>A tournament of {result['games']:,} games</h1>\n"
        f"{tables}{notes}</html>\n"
    )
