"""Elo by generation, as a table and a plot."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlshogi_py.files import write_whole
from dlshogi_py.pictures import BLUE, picture

Row = dict[str, Any]
FIRST: Row = {"generation": 0, "elo": 0.0, "elo_error": 0.0, "accepted": True}


def next_row(best: Row, number: int, match: Mapping[str, Any], least_score: float) -> Row:
    """Each generation is measured against the best before it, so the errors add up."""
    score = (match["wins"] + match["draws"] / 2) / match["games"]
    return {
        "generation": number,
        "elo": round(best["elo"] + match["elo"], 1),
        "elo_error": round(math.hypot(best["elo_error"], match["elo_error"]), 1),
        "accepted": score >= least_score,
        "against": best["generation"],
        **{key: match[key] for key in ("wins", "draws", "losses")},
    }


def best_of(rows: Sequence[Row]) -> Row:
    return [row for row in rows if row["accepted"]][-1]


def write_elo_history(rows: Sequence[Row], folder: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[-1]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_whole(folder / "elo.csv", text.getvalue().encode())
    with picture(folder / "elo.png") as axes:
        for accepted, style, color in ((True, "o-", BLUE), (False, "x", "#6b7280")):
            if some := [row for row in rows if row["accepted"] == accepted]:
                numbers, elos, errors = ([row[key] for row in some] for key in list(FIRST)[:3])
                label = "accepted" if accepted else "turned down"
                axes.errorbar(
                    numbers, elos, errors, fmt=style, color=color, elinewidth=0.6, label=label
                )
        axes.set(xlabel="generation", ylabel="Elo, summed over the gating matches")
        axes.legend(frameon=False, loc="upper left")
