"""A tournament's ratings and cross table, as text and as a page."""

from typing import Any

from dlshogi_py.arena.match_engines import release_changes
from dlshogi_py.util.display import render_page, text_table
from dlshogi_py.util.errors import counts_text

_RATINGS = "Elo against the mean of all the engines"
_CROSS_TABLE = "Wins, draws and losses of each row against each column"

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
        + f"; {x['repeated_pairs']} pairs are left out of the ratings" * bool(x["repeated_pairs"])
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


def html_page(result: dict[str, Any]) -> bytes:
    values = {"games": result["games"], "tables": _tables(result), "notes": _notes(result)}
    return render_page("arena/tournament.html", **values)
