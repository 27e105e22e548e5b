"""Reads CSA, up to version 3, with the comments of floodgate, AobaZero and other servers."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from dlshogi_py.data.record import ENDINGS, MAX_SCORE
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.data.text.diagram import csa_setup
from dlshogi_py.data.text.draft import NO_TARGET, Draft, WrittenMove
from dlshogi_py.data.text.endings import CSA_ENDINGS, NOBODY, SERVER_ENDINGS, UNFINISHED, Ending
from dlshogi_py.data.text.lines import Line
from dlshogi_py.data.text.moves import IMPOSSIBLE, csa_notation
from dlshogi_py.data.text.unknown import looks_like_play, shown
from dlshogi_py.rules.notation import Setup

FIELDS = {
    "$EVENT": "棋戦",
    "$SITE": "場所",
    "$START_TIME": "開始日時",
    "$END_TIME": "終了日時",
    "$OPENING": "戦型",
    "$TIME_LIMIT": "持ち時間",
    "$TIME": "持ち時間",
    "$TIME+": "先手持ち時間",
    "$TIME-": "後手持ち時間",
    "$MAX_MOVES": "最大手数",
    "$JISHOGI": "持将棋",
    "$NOTE": "備考",
}
FIELD_KEY = re.compile(r"\$[A-Z][A-Z0-9_+-]*")  # one with no name in KIF is kept as it is
# After `'**` and a score, engines write anything. After `'*`, which also begins people's
# comments, a number is a score only if nothing but moves and a node count follows it.
SCORE = re.compile(
    r"'(?:\*\* *|\*#評価値=|\* +(?=\S+(?:\s+(?:[+-]?[0-9]{4}[A-Z]{2}|[+-]?[%#]\w+"
    r"|(?:[1-9][a-i]|[PLNSBRG]\*)[1-9][a-i]\+?))*$))([+-]?[0-9]{1,12})(?:\s+|$)"
)
# Programs take a comment that begins so for a score. We write a space before it, and read past one.
LIKE_A_SCORE = re.compile(r" *(?:\*|#評価値=)")
# Our own comment, for an ending that shares its word with another.
ENDING_COMMENT = "'ending:"
_AOBA_MOVE_LIMIT = 512  # AobaZero ends a longer game with %CHUDAN

_SETUP = re.compile(r"P(?:I(?:\s*[0-9].*)?|[1-9+-].*)|[+-]")
_HEADER = re.compile(r"V[0-9][0-9.]*$|N[+-]|PI(?:$|\s*[0-9])|P1[ *+-]")
# What is left of a move, a rank or an ending must not pass for a title or a footer.
_DAMAGED = re.compile(f"^(?:%|[+-][0-9]|P[0-9])|\ufffd|{'|'.join(map(re.escape, CSA_ENDINGS))}")
_TIME = re.compile(r"T([0-9]{1,7}(?:\.[0-9]*)?)|T[0-9.]+")
_RATING = re.compile(r"'(black|white)_rate:.*:(-?[0-9]{1,5}(?:\.[0-9]*)?)")
_SUMMARY = re.compile(r"'summary:([^:]*):(.{0,200}) (win|lose|draw):.{0,200} (?:win|lose|draw)")
_MOVE_LIMIT = re.compile(r"(?:'Max_Moves|\$MAX_MOVES): *([0-9]{1,6})")
_MATCH_AT_LIMIT = re.compile(r"'dlshogi-py .*\"move_limit\"")  # as release 0.2 marked it
# The mover's win rate, the network's own, all visits, then moves with their visits. A letter
# after the visits is the move's prior.
_SEARCH_START = re.compile(r"'?v=[01](?:[.,]|$)|'[0-9]+,[0-9]{4}[A-Z]{2},")
_SEARCH = re.compile(
    r"'?(?:v=([01](?:\.[0-9]*)?),?)?(?:r=[0-9.]+,?)?"
    r"(?:'?[0-9]{1,9}((?:,[0-9]{4}[A-Z]{2},[0-9]{1,9}[A-Za-z]?)*))?,?"
)


def looks_like_csa(lines: Sequence[str]) -> bool:
    return any(re.match(r"PI(?:$|[0-9,])|P1[ *+-]|P[+-][0-9]", line) for line in lines)


def _statements(line: str) -> Iterator[str]:
    """Names, fields and comments may hold commas, which elsewhere part statements."""
    parts = line.split(",")
    for index, part in enumerate(parts):
        if (text := part.strip()).startswith(("'", "N", "$", "v=")):
            yield ",".join(parts[index:]).strip()
            return
        if text:
            yield text


def read_csa(lines: Iterable[Line]) -> Iterator[Draft]:
    reader = _Reader(1)
    for number, line in lines:
        for text in _statements(line) if "," in line else (line,):
            if text == "/" or (reader.has_position and reader.is_over_at(text)):
                yield from reader.finish()
                reader = _Reader(number + (text == "/"))
            if text != "/":
                reader.take(number, text)
    yield from reader.finish()


class _Reader:
    """Of one game."""

    def __init__(self, line: int) -> None:
        self._draft = Draft(line, "csa", self._start)
        self._setup: list[Line] = []
        self._ended = self._summed_up = self._named = self._has_version = False
        self._move_limit: int | None = None
        self._exact_ending = ""
        self._timed = 0  # the moves before the last time line
        self._unknown: Line | None = None  # a footer, unless the game goes on after it
        self.has_position = False  # whole, so that another would begin a new game

    def _start(self) -> Setup:
        moves = self._draft.moves
        known = moves and moves[0].notation != IMPOSSIBLE
        return csa_setup(self._setup, moves[0].notation.side if known else None)

    def is_over_at(self, text: str) -> bool:
        if text[0] in "VNP" and _HEADER.match(text):
            # Names and the version may follow the position.
            again = text[0] == "P" or (text[0] == "V" and self._has_version)
            return again or self._ended or bool(self._draft.moves)
        if not self._ended or text[0] in "'$%" or (text[0] in "+-" and csa_notation(text)):
            return False
        return looks_like_play(text)

    def take(self, number: int, text: str) -> None:
        draft, first = self._draft, text[0]
        if first in "+-" and (notation := csa_notation(text)):
            if not self._setup or self._ended:
                what = "follows the end of the game" if self._ended else "comes before any position"
                draft.spoil(number, f"a move {what}")
            self._go_on()
            draft.add(WrittenMove(number, text, notation))
        elif first == "T" and (time := _TIME.fullmatch(text)):
            if self._timed == len(draft.moves):
                draft.count_other_line()
            self._timed = len(draft.moves)
            if time[1] and draft.moves and not self._ended:
                draft.moves[-1].seconds = float(time[1])
        elif draft.moves and not self._ended and _SEARCH_START.match(text):
            self._search(number, text)
        elif first in "'$":
            self._comment(text)
        else:
            self._other_statement(number, text)

    def _other_statement(self, number: int, text: str) -> None:
        draft, first = self._draft, text[0]
        draft.count_other_line()
        if first == "%" and text[1:] in CSA_ENDINGS:
            self._go_on()
            if not self._setup:
                draft.spoil(number, "an ending comes before any position")
            if not self._summed_up:
                draft.ending = CSA_ENDINGS[text[1:]]
            self._ended = True
        elif text[:2] in ("N+", "N-"):
            draft.names[text[1] == "-"], self._named = text[2:], True
        elif _SETUP.fullmatch(text) and not draft.moves and not self._ended:
            self.has_position |= first != "P"
            self._setup.append((number, text))
        elif re.fullmatch("V[0-9.]+", text):
            self._has_version = True
        elif not self._ended:
            if _DAMAGED.search(text) or looks_like_play(text):
                draft.spoil(number, f"{shown(text)} is not CSA")
            elif self._setup:
                self._unknown = self._unknown or (number, text)

    def _go_on(self) -> None:
        self.has_position = True
        if self._unknown:
            self._draft.spoil(self._unknown[0], f"{shown(self._unknown[1])} is not CSA")

    def _search(self, number: int, text: str) -> None:
        if not (search := _SEARCH.fullmatch(text)):
            self._draft.spoil(number, f"{shown(text)} is not a win rate with visits")
            return
        move = self._draft.moves[-1]
        if search[1]:
            move.score = _score(float(search[1])) * (-1 if move.notation.side else 1)
        pairs = re.findall("([0-9]{4}[A-Z]{2}),([0-9]+)", search[2] or "")
        move.visits = [(csa_notation(name) or IMPOSSIBLE, int(count)) for name, count in pairs]

    def _comment(self, text: str) -> None:
        draft = self._draft
        if (score := SCORE.match(text)) and draft.moves and not self._ended:
            draft.moves[-1].score = int(score[1])
            draft.moves[-1].expected_line = text[score.end() :]
        elif text.startswith("'*"):
            draft.remark(text[2:].removeprefix(" ") if LIKE_A_SCORE.match(text, 2) else text[2:])
        elif text[1:] == NO_TARGET:
            draft.mark_no_target()
        elif limit := _MOVE_LIMIT.fullmatch(text):
            self._move_limit = int(limit[1])
            draft.fields += [(FIELDS["$MAX_MOVES"], limit[1])] * (text[0] == "$")
        elif FIELD_KEY.fullmatch(key := text.partition(":")[0]):
            draft.fields.append((FIELDS.get(key, key), text.partition(":")[2].strip()))
        elif rating := _RATING.fullmatch(text):
            draft.ratings[rating[1] == "white"] = float(rating[2])
        elif text.startswith(ENDING_COMMENT):
            self._exact_ending = text.removeprefix(ENDING_COMMENT)
        elif _MATCH_AT_LIMIT.match(text):
            self._exact_ending = "move_limit"
        elif summary := _SUMMARY.fullmatch(text):
            # Servers write no ending line for some endings. The first player named is mostly Black.
            first = int(summary[2] == draft.names[1] != draft.names[0])
            winner = {"win": first, "lose": 1 - first, "draw": NOBODY}[summary[3]]
            draft.ending = Ending(SERVER_ENDINGS.get(summary[1], "other"), winner)
            self._summed_up = True

    def finish(self) -> Iterator[Draft]:
        draft, played = self._draft, len(self._draft.moves)
        at_limit = draft.ending.name == "impasse" and played >= (self._move_limit or math.inf)
        if self._ended and draft.ending == UNFINISHED and played >= _AOBA_MOVE_LIMIT:
            at_limit = bool(draft.moves[-1].visits)
        if at_limit:
            draft.ending = CSA_ENDINGS["MAX_MOVES"]
        if self._ended and draft.ending != UNFINISHED and self._exact_ending in ENDINGS:
            draft.ending = draft.ending._replace(name=self._exact_ending)
        if self._named and not self._setup:
            draft.spoil(draft.line, "the game has no position", "empty")
        if self._setup or draft.fault:
            yield draft


def _score(win_rate: float) -> int:
    if not 0 < win_rate < 1:
        return MAX_SCORE if win_rate else -MAX_SCORE
    return int(SCORE_SCALE * math.log(win_rate / (1 - win_rate)))
