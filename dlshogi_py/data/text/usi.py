"""A game or a position on each line: USI's `position`, or a bare SFEN."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from dlshogi_py.data.record import Record
from dlshogi_py.data.text.diagram import EVEN
from dlshogi_py.data.text.draft import Draft, WrittenMove
from dlshogi_py.data.text.endings import CSA_ENDINGS, UNFINISHED, Ending
from dlshogi_py.data.text.lines import Line
from dlshogi_py.data.text.moves import usi_notation
from dlshogi_py.data.text.unknown import is_binary
from dlshogi_py.rules.notation import START_SFEN, Setup, format_move, parse_sfen
from dlshogi_py.util.errors import UserError

_ENDINGS = {
    "resign": CSA_ENDINGS["TORYO"],
    "win": CSA_ENDINGS["KACHI"],
    "rep_draw": CSA_ENDINGS["SENNICHITE"],
    "timeout": CSA_ENDINGS["TIME_UP"],
    "draw": CSA_ENDINGS["HIKIWAKE"],
}
_START = re.compile(r"(?:position\s+)?(?:(?:sfen\s+)?startpos\b|(?:sfen\s+)?(?:[^/\s]+/){8})")


def looks_like_usi(lines: Sequence[str]) -> bool:
    return any(_START.match(line) for line in lines)


def split_ending(line: str) -> tuple[str, Ending]:
    """The position with its moves, without any comment, and how the game ended."""
    text = line.partition("#")[0].rstrip()
    words = text.rsplit(maxsplit=1)
    if len(words) == 2 and words[1] in _ENDINGS:
        return words[0], _ENDINGS[words[1]]
    return text, UNFINISHED


def _start(words: list[str]) -> Setup:
    if is_binary(text := " ".join(words)):
        raise UserError("the line is not text")
    return EVEN if text == "startpos" else parse_sfen(text)


def read_usi(lines: Iterable[Line]) -> Iterator[Draft]:
    for number, line in lines:
        text, ending = split_ending(line)
        if words := text.split():
            split = words.index("moves") if "moves" in words else len(words)
            start = [word for word in words[:split] if word not in ("position", "sfen")]
            draft = Draft(number, "usi", partial(_start, start), ending=ending)
            for word in words[split + 1 :]:
                draft.add(WrittenMove(number, word, usi_notation(word)))
            yield draft


def position_text(sfen: str, moves: Sequence[int]) -> str:
    start = "startpos" if sfen == START_SFEN else f"sfen {sfen}"
    return " ".join(["position", start, *["moves"] * bool(moves), *map(format_move, moves)])


def usi_text(record: Record) -> str:
    return position_text(record.sfen, record.moves) + "\n"
