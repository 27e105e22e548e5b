"""A match's saved games: one CSA file each, with its result in a comment, and no index."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dlshogi_py.arena.standings import GameSummary
from dlshogi_py.errors import UserError
from dlshogi_py.files import decode_text, read_bytes

_MAX_BYTES = 1 << 30
_SUMMARY = re.compile(rb"(?m)^'dlshogi-py (.*)$")


def summary_comment(summary: GameSummary) -> str:
    # Without commas, which some readers take for the end of a comment.
    return "dlshogi-py " + json.dumps(dataclasses.asdict(summary), separators=(";", ":"))


def option_comments(engine: str, options: Mapping[str, str]) -> list[str]:
    return [f"the {engine} engine had {name}={value}" for name, value in options.items()]


def saved_options(folder: Path, number: int) -> list[dict[str, str]]:
    """Of the first and the second engine, from `option_comments`."""
    text = decode_text(read_bytes(game_path(folder, number), _MAX_BYTES))
    pattern = r"(?m)^'the {} engine had (\S+)=(\S+)"
    return [dict(re.findall(pattern.format(engine), text)) for engine in ("first", "second")]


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
