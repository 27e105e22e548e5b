"""From the bytes of a text file to its games."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import Reject
from dlshogi_py.data.sources import Source
from dlshogi_py.data.text.csa import looks_like_csa, read_csa
from dlshogi_py.data.text.draft import BadGame, Draft
from dlshogi_py.data.text.jkf import looks_like_jkf, read_jkf
from dlshogi_py.data.text.kif import looks_like_kif, read_kif
from dlshogi_py.data.text.lines import Line, Lines, TooLarge, decoded
from dlshogi_py.data.text.usi import looks_like_usi, read_usi, split_ending
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import text_lines

_Game = TypeVar("_Game", Draft, Line)
_SIGNS = {
    "jkf": looks_like_jkf,
    "kif": looks_like_kif,
    "csa": looks_like_csa,
    "usi": looks_like_usi,
}
_LINE_READERS = {"kif": read_kif, "csa": read_csa, "usi": read_usi}


def text_kind(head: bytes, likeliest: str | None = None) -> str | None:
    """The format that a file's first bytes look like."""
    text = ""
    with suppress(UserError):  # the head may end inside a character
        for piece in decoded(iter([head])):
            text += piece
    lines = [line.lstrip("\ufeff").strip() for line in text_lines(text)]
    kinds = sorted(_SIGNS, key=lambda kind: kind != likeliest)
    return next((kind for kind in kinds if _SIGNS[kind](lines)), None)


def _games(games: Iterator[_Game], lines: Lines, name: str, reject: Reject) -> Iterator[_Game]:
    """Holds each game to the limits of size, and reports a file that cannot be read to its end."""
    found = False
    try:
        for game in games:
            found = True
            lines.begin_game()
            yield game
    except UserError as error:
        reason = "too_large" if isinstance(error, TooLarge) else "unreadable"
        reject(name, reason, f"line {max(1, lines.number)}: {error}; the rest is not read")
    else:
        if not found:
            reject(name, "empty", "holds no game")


def text_records(
    source: Source, reject: Reject, max_moves: int | None = None
) -> Iterator[tuple[int, Record]]:
    """Each sound game, after the line that it starts on. One game is held at a time."""
    lines = Lines(source.chunks)
    if source.kind == "jkf":
        drafts = read_jkf(decoded(source.chunks))
    else:
        drafts = _LINE_READERS[str(source.kind)](lines)
    for draft in _games(drafts, lines, source.name, reject):
        try:
            record = draft.replay(max_moves)
        except BadGame as fault:
            reject(source.name, fault.reason, str(fault))
        else:
            yield draft.line, record


def usi_positions(source: Source, reject: Reject) -> Iterator[Line]:
    """The positions in a file of USI lines, unchecked, for a caller that needs few of many."""
    lines = Lines(source.chunks)
    positions = ((number, text) for number, line in lines if (text := split_ending(line)[0]))
    return _games(positions, lines, source.name, reject)
