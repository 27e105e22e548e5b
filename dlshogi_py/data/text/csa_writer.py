"""Writes CSA 2.2, in the words that servers use and that cshogi takes for the same result."""

import re
from collections.abc import Sequence

from dlshogi_py.data.record import DRAW, Record, win_for
from dlshogi_py.data.text.csa import ENDING_COMMENT, FIELD_KEY, FIELDS, LIKE_A_SCORE, SCORE
from dlshogi_py.data.text.diagram import WHITE
from dlshogi_py.data.text.draft import NO_TARGET
from dlshogi_py.data.text.moves import CSA_NAMES, IN_HAND, PROMOTION, moved_pieces
from dlshogi_py.rules.notation import Setup

UTF8_MARK = "'CSA encoding=UTF-8\n"
_DRAWN = {
    "repetition": "SENNICHITE",
    "impasse": "JISHOGI",
    "move_limit": "JISHOGI",
    "unfinished": "CHUDAN",
}
# Each says that the side to move lost. cshogi finds no winner in %TSUMI.
_LOST = {
    **dict.fromkeys(("resignation", "checkmate", "other"), "TORYO"),
    "time": "TIME_UP",
    "foul": "ILLEGAL_MOVE",
}
# KIF has free text in these fields, and CSA a fixed form.
_FIELD_FORMS = {
    "$TIME_LIMIT": r"[0-9]+:[0-9]+\+[0-9]+",
    **dict.fromkeys(("$TIME", "$TIME+", "$TIME-"), r"[0-9.]+\+[0-9.]+\+[0-9.]+"),
    **dict.fromkeys(("$MAX_MOVES", "$JISHOGI"), "[0-9]+"),
}
_SQUARES = [f"{file}{rank}" for file in range(1, 10) for rank in range(1, 10)]


def one_line(text: str) -> str:
    return " ".join(text.split())


def _ending(record: Record) -> list[str]:
    """The word, after a comment with the ending if our reader could not tell it from the word."""
    if record.result == DRAW:
        word = _DRAWN.get(record.ending, "HIKIWAKE")
        exact = record.ending == "move_limit"
    elif record.result == win_for(record.last_side) and record.ending == "declaration":
        word, exact = "KACHI", False
    elif record.result != win_for(record.last_side) and record.ending in _LOST:
        word, exact = _LOST[record.ending], record.ending == "checkmate"
    else:
        word, exact = f"{'-+'[record.result - 1]}ILLEGAL_ACTION", record.ending != "foul"
    return [*[ENDING_COMMENT + record.ending] * exact, f"%{word}"]


def _position(start: Setup) -> list[str]:
    board, hands, side, _ = start
    cells = ["+-"[x >= WHITE] + CSA_NAMES[(x & 15) - 1] if x else " * " for x in board]
    lines = [f"P{rank + 1}{''.join(reversed(cells[rank::9]))}" for rank in range(9)]
    for sign, hand in zip("+-", (hands[:7], hands[7:]), strict=True):
        if any(hand):
            held = (f"00{name}" * count for name, count in zip(CSA_NAMES, hand, strict=False))
            lines.append(f"P{sign}{''.join(held)}")
    return [*lines, "+-"[side]]


def _comment(text: str) -> list[str]:
    """So that no line is taken for an engine's score."""
    lines = []
    for line in text.splitlines():
        if LIKE_A_SCORE.match(line):
            lines.append(f"'* {line}")
        else:
            lines.append("'*" + (line.lstrip() if SCORE.match(f"'*{line.rstrip()}") else line))
    return lines


def _fields(record: Record) -> list[str]:
    fields = [(name, one_line(value)) for name, value in record.fields]
    named = [
        f"{key}:{value}"
        for key, known in FIELDS.items()
        for name, value in fields
        if name == known and re.fullmatch(_FIELD_FORMS.get(key, ".*"), value)
    ]
    return named + [f"{name}:{value}" for name, value in fields if FIELD_KEY.fullmatch(name)]


def csa_moves(start: Setup, moves: list[int]) -> list[str]:
    """Such as +7776FU."""
    texts = []
    for ply, (move, piece) in enumerate(zip(moves, moved_pieces(start, moves), strict=True)):
        origin, name = move >> 7 & 127, CSA_NAMES[piece - 1 + 8 * bool(move & PROMOTION)]
        squares = ("00" if origin > IN_HAND else _SQUARES[origin]) + _SQUARES[move & 127]
        texts.append("+-"[(start[2] + ply) % 2] + squares + name)
    return texts


def csa_text(
    record: Record, remarks: Sequence[str] = (), scores: Sequence[int | None] | None = None
) -> str:
    """`remarks` are comments for programs. `scores`, for Black, replace the record's."""
    expected = record.expected_lines or [""] * record.length
    if scores is None:
        pairs = zip(record.black_scores, expected, strict=True)
        scores = [score or 0 if line else score for score, line in pairs]
    # A comma would begin a new statement.
    names = [one_line(name.replace(",", " ")) for name in record.names]
    lines = ["V2.2", f"N+{names[0]}", f"N-{names[1]}", *_fields(record)]
    for side, name, rating in zip(("black", "white"), names, record.ratings, strict=True):
        lines += [f"'{side}_rate:{name}:{rating}"] * bool(rating)
    lines += [f"'{one_line(remark)}" for remark in remarks]
    lines += _comment(record.comments[0]) if record.comments else []
    lines += _position(record.start)
    targets = record.targets
    for ply, text in enumerate(csa_moves(record.start, record.moves)):
        lines.append(text)
        if record.seconds:
            lines.append(f"T{int(record.seconds[ply])}")
        if scores[ply] is not None:
            lines.append(one_line(f"'** {scores[ply]} {expected[ply]}"))
        if record.comments:
            lines += _comment(record.comments[ply + 1])
        lines += [f"'{NO_TARGET}"] * (not targets[ply])
    return "\n".join([*lines, *_ending(record), ""])


def encode_csa(text: str) -> bytes:
    """In CP932, which older programs need, unless that would lose a character."""
    try:
        return text.encode("cp932")
    except UnicodeEncodeError:
        return (UTF8_MARK + text).encode(errors="replace")
