"""A match's saved games: one CSA file each, with its result in a comment, and no index."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dlshogi_py.arena.referee import Referee
from dlshogi_py.arena.standings import GameSummary
from dlshogi_py.data.record import DRAW, Record, pack_ply, win_for
from dlshogi_py.data.text.csa import FIELDS
from dlshogi_py.data.text.csa_writer import csa_text, encode_csa
from dlshogi_py.rules.board import game_of
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import decode_line, read_bytes

_MAX_BYTES = 1 << 30
_SUMMARY = re.compile(rb"(?m)^'dlshogi-py (.*)$")


def summary_comment(summary: GameSummary) -> str:
    # Without commas, which some readers take for the end of a comment.
    return "dlshogi-py " + json.dumps(dataclasses.asdict(summary), separators=(";", ":"))


def option_comments(engine: str, options: Mapping[str, str]) -> list[str]:
    return [f"the {engine} engine had {name}={value}" for name, value in options.items()]


def saved_options(folder: Path, number: int) -> list[dict[str, str]]:
    """Of the first and the second engine, from `option_comments`."""
    text = decode_line(read_bytes(game_path(folder, number), _MAX_BYTES))
    pattern = r"(?m)^'the {} engine had ([^=\n]+)=(\S+)"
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


# The referee's reasons that records know by another name. The writer makes any that it does not
# know, such as a crash, the loser's %ILLEGAL_ACTION.
_ENDINGS = {
    "no_legal_move": "checkmate",
    "false_declaration": "foul",
    "illegal_move": "foul",
    "hang": "time",
    "try": "other",
    "adjudication": "other",
}


def csa_record(
    referee: Referee, names: Sequence[str], event: str, comments: Sequence[str]
) -> bytes:
    result, game = referee.result, game_of(referee.board)
    assert result is not None
    ending, moves = _ENDINGS.get(result.reason, result.reason), game.history()
    if result.winner is None and ending == "declaration":  # under the 24-point rule
        ending = "impasse"
    opening = len(moves) - len(referee.plies)
    record = Record(
        game.start(),
        b"".join(pack_ply(move, 0, [(move, 1)] * (i >= opening)) for i, move in enumerate(moves)),
        len(moves),
        DRAW if result.winner is None else win_for(result.winner),
        ending,
        names=(names[0], names[1]),
        fields=((FIELDS["$EVENT"], event),),
        seconds=(0,) * opening + tuple(ply.seconds for ply in referee.plies),
    )
    scores = [None] * opening + [ply.score for ply in referee.plies]
    return encode_csa(csa_text(record, comments, scores))
