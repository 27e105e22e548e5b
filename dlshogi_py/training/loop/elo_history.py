"""Elo by generation, as a table and a plot."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlshogi_py.util.display import BLUE, picture
from dlshogi_py.util.published import publish

Row = dict[str, Any]
FIRST: Row = {"generation": 0, "elo": 0.0, "elo_error": 0.0, "accepted": True}


def next_row(best: Row, number: int, gate: Mapping[str, Any], least_score: float) -> Row:
    pairs = gate["pentanomial"]
    score = sum(half * count for half, count in enumerate(pairs)) / (4 * sum(pairs))
    return {
        "generation": number,
        **rating(best, gate),
        "accepted": score >= least_score,
        "against": best["generation"],
        **{key: gate[key] for key in ("wins", "draws", "losses")},
    }


def rating(opponent: Row, match: Mapping[str, Any]) -> Row:
    """Each generation is measured against the best before it, so the errors add up."""
    return {
        "elo": round(opponent["elo"] + match["elo"], 1),
        "elo_error": round(math.hypot(opponent["elo_error"], match["elo_error"]), 1),
    }


def best_of(rows: Sequence[Row]) -> Row:
    return [row for row in rows if row["accepted"]][-1]


def write_elo_history(rows: Sequence[Row], folder: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[-1]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    publish(folder / "elo.csv", text.getvalue().encode())
    with picture(png := io.BytesIO()) as axes:
        for accepted, style, color in ((True, "o-", BLUE), (False, "x", "#6b7280")):
            if some := [row for row in rows if row["accepted"] == accepted]:
                numbers, elos, errors = ([row[key] for row in some] for key in list(FIRST)[:3])
                label = "accepted" if accepted else "turned down"
                axes.errorbar(
                    numbers, elos, errors, fmt=style, color=color, elinewidth=0.6, label=label
                )
        axes.set(xlabel="generation", ylabel="Elo over generation 0")
        axes.legend(frameon=False, loc="upper left")
    publish(folder / "elo.png", png.getvalue())
