"""A match's saved games: one CSA file each, with its result in a comment, and no index."""

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path

from dlshogi_py.arena.standings import GameSummary
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes

_MAX_BYTES = 1 << 30
_SUMMARY = re.compile(rb"(?m)^'dlshogi-py (.*)$")


def summary_comment(summary: GameSummary) -> str:
    # Without commas, which some readers take for the end of a comment.
    return "dlshogi-py " + json.dumps(dataclasses.asdict(summary), separators=(";", ":"))


def game_path(folder: Path, number: int) -> Path:
    return folder / "games" / f"{number:05}.csa"


def saved_games(folder: Path, count: int) -> Iterator[GameSummary]:
    for number in range(1, count + 1):
        path = game_path(folder, number)
        if path.exists():
            found = _SUMMARY.search(read_bytes(path, _MAX_BYTES))
            try:
                summary = GameSummary(**json.loads(found[1].replace(b";", b",") if found else ""))
                if summary.number != number or summary.half_points not in (0, 1, 2):
                    raise ValueError("it is another game")
            except (TypeError, ValueError) as error:
                raise UserError(f"{path} is damaged; delete it to play that game again") from error
            yield summary
