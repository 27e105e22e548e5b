"""Reads CSA, up to version 3, with the comments of floodgate and other servers."""

import re
from collections.abc import Iterator, Sequence

import rsshogi.record

from dlshogi_py.data.text.draft import (
    LAST_MOVER,
    NOBODY,
    SIDE_TO_MOVE,
    Draft,
    WrittenMove,
    parse_with,
)
from dlshogi_py.errors import quoted

_MOVE = re.compile(r"[+-][0-9]{4}[A-Z]{2}")
_SETUP = re.compile(r"P[I1-9+-].*|[+-]")
_SCORE = re.compile(r"'(?:\*\* *|\* +|\*#評価値=)(-?[0-9]{1,12})(?:\s|$)")
_RATING = re.compile(r"'(black|white)_rate:.*:(-?[0-9]{1,5}(?:\.[0-9]*)?)")
_SUMMARY = re.compile(r"'summary:([^:]*):(.*) (win|lose|draw):.* (?:win|lose|draw)")
_ENDINGS = {
    "TORYO": ("resignation", LAST_MOVER),
    "TSUMI": ("checkmate", LAST_MOVER),
    "KACHI": ("declaration", SIDE_TO_MOVE),
    "SENNICHITE": ("repetition", NOBODY),
    "OUTE_SENNICHITE": ("perpetual_check", SIDE_TO_MOVE),
    "JISHOGI": ("impasse", NOBODY),
    "HIKIWAKE": ("other", NOBODY),
    "MAX_MOVES": ("move_limit", NOBODY),
    "TIME_UP": ("time", LAST_MOVER),
    "ILLEGAL_MOVE": ("foul", LAST_MOVER),
    "+ILLEGAL_ACTION": ("foul", 1),
    "-ILLEGAL_ACTION": ("foul", 0),
    **dict.fromkeys(("CHUDAN", "MATTA", "FUZUMI", "ERROR"), ("unfinished", NOBODY)),
}
FIELDS = {
    "$EVENT": "棋戦",
    "$SITE": "場所",
    "$START_TIME": "開始日時",
    "$END_TIME": "終了日時",
    "$OPENING": "戦型",
}
_SUMMARIES = {
    "toryo": "resignation",
    "kachi": "declaration",
    "illegal kachi": "false_declaration",
    "sennichite": "repetition",
    "oute_sennichite": "perpetual_check",
    "max_moves": "move_limit",
    "time up": "time",
    **dict.fromkeys(("illegal move", "uchifuzume", "oute_kaihimore"), "foul"),
}


def looks_like_csa(lines: Sequence[str]) -> bool:
    return any(re.match(r"PI|P1[ +-]|P[+-][0-9]", line) for line in lines)


def _read(text: str) -> rsshogi.record.Record:
    """rsshogi lets a missing rank pass, and the removal of a piece that is not there."""
    if len(re.findall(r"(?m)^P[1-9]", text)) not in (0, 9):
        raise ValueError("the board does not have nine ranks")
    record = rsshogi.record.Record.from_csa_str(text)
    if (removed := re.match(r"PI(.+)", text)) and not re.search(r"(?m)^P[+-]", text):
        left = sum(map(str.isalpha, record.init_position_sfen.split()[0]))
        if 4 * (40 - left) != len(removed[1]):
            raise ValueError(f"{quoted(removed[0])} removes a piece that is not there")
    return record


_CSA = parse_with(_read)


def _statements(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        rest = line.strip().lstrip("\ufeff")
        while rest:
            # Names, fields and comments may hold commas, which elsewhere part statements.
            first, _, rest = (rest, "", "") if rest[0] in "'N$" else rest.partition(",")
            if first := first.strip():
                yield number, first
            rest = rest.lstrip()


def read_csa(lines: Sequence[str]) -> Iterator[Draft]:
    draft, ended = Draft(1, "csa", _CSA), False
    for number, text in _statements(lines):
        if text == "/" or ((draft.moves or ended) and re.match(r"V[0-9]|N[+-]|P[I1]", text)):
            if draft.header or draft.moves or draft.fault:
                yield draft
            draft, ended = Draft(number + (text == "/"), "csa", _CSA), False
        if text[0] == "'":
            _comment(draft, text, ended)
        elif _MOVE.fullmatch(text):
            if not draft.header or ended:
                what = "follows the end of the game" if ended else "comes before any position"
                draft.spoil(number, f"a move {what}")
            draft.moves.append(WrittenMove(number, text))
        elif text[0] == "%" and text[1:] in _ENDINGS:
            (draft.ending, draft.winner), ended = _ENDINGS[text[1:]], True
        elif re.fullmatch(r"T[0-9]{1,7}(\.[0-9]*)?", text) and draft.moves and not ended:
            draft.moves[-1].seconds = float(text[1:])
        elif (key := text.partition(":")[0]) in FIELDS:
            draft.fields.append((FIELDS[key], text.partition(":")[2].strip()))
        elif text[:2] in ("N+", "N-"):
            draft.names[text[1] == "-"] = text[2:]
        elif _SETUP.fullmatch(text) and not draft.moves:
            draft.header.append(text)
        elif not re.fullmatch(r"/|V[0-9.]+|\$.*|T[0-9.]+|\x1a", text) and not ended:
            draft.spoil(number, f"{quoted(text)} is not CSA")
    if draft.header or draft.moves or draft.fault:
        yield draft


def _comment(draft: Draft, text: str, ended: bool) -> None:
    if (score := _SCORE.match(text)) and draft.moves and not ended:
        draft.moves[-1].score = int(score[1])
    elif text.startswith("'*") and not text.startswith("'**"):
        draft.remark(text[2:])
    elif rating := _RATING.fullmatch(text):
        draft.ratings[rating[1] == "white"] = float(rating[2])
    elif summary := _SUMMARY.fullmatch(text):
        # Servers write no ending line for some endings. The first player named is mostly Black.
        first = int(summary[2] == draft.names[1] != draft.names[0])
        draft.ending = _SUMMARIES.get(summary[1], "other")
        draft.winner = {"win": first, "lose": 1 - first, "draw": NOBODY}[summary[3]]
