"""Reads a game or a position from each line: USI's `position`, or a bare SFEN."""

import re
from collections.abc import Iterator, Sequence

from dlshogi_py.data.text.draft import LAST_MOVER, NOBODY, SIDE_TO_MOVE, Draft, WrittenMove
from dlshogi_py.rules.notation import START_SFEN, parse_move

_ENDINGS = {
    "resign": ("resignation", LAST_MOVER),
    "win": ("declaration", SIDE_TO_MOVE),
    "rep_draw": ("repetition", NOBODY),
    "timeout": ("time", LAST_MOVER),
    "draw": ("other", NOBODY),
}
_START = re.compile(r"(?:position\s+)?(?:(?:sfen\s+)?startpos\b|(?:sfen\s+)?(?:[^/\s]+/){8})")


def looks_like_usi(lines: Sequence[str]) -> bool:
    return any(_START.match(line) for line in lines)


def _parse(header: list[str], moves: list[str]) -> tuple[str, list[str]]:
    for move in moves:
        parse_move(move)
    return START_SFEN if header == ["startpos"] else " ".join(header), moves


def read_usi(lines: Sequence[str]) -> Iterator[Draft]:
    for number, line in enumerate(lines, 1):
        words = line.partition("#")[0].lstrip("\ufeff").split()
        if not words:
            continue
        draft = Draft(number, "usi", _parse)
        if words[-1] in _ENDINGS:
            draft.ending, draft.winner = _ENDINGS[words.pop()]
        split = words.index("moves") if "moves" in words else len(words)
        draft.header = [word for word in words[:split] if word not in ("position", "sfen")]
        draft.moves = [WrittenMove(number, word) for word in words[split + 1 :]]
        yield draft
