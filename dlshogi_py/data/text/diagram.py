"""Start positions: handicaps by name, KIF's board diagrams, and CSA's position lines.

Every square and every piece in hand is read or refused. rsshogi passes over what it does not
know, and then gives the even start or a wrong hand.
"""

import re
from collections.abc import Iterable, Sequence

from dlshogi_py.data.text.endings import SIDE, SIDES
from dlshogi_py.data.text.lines import Line
from dlshogi_py.data.text.moves import CSA_PIECES, KANJI_DIGITS, KIF_PIECES, MARK, MARKS, square
from dlshogi_py.data.text.unknown import shown
from dlshogi_py.rules.notation import PIECE_NAMES, START_SFEN, Setup, parse_sfen
from dlshogi_py.util.errors import UserError

EVEN = parse_sfen(START_SFEN)
WHITE = 16  # added to a piece type
_SET = (18, 4, 4, 4, 2, 2, 4)  # the pieces of each type that a hand can hold


def _handicap(two_ranks: str) -> Setup:
    return parse_sfen(f"{two_ranks}/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1")


# The names that we write. cshogi knows these and no others.
STANDARD_STARTS = {
    "平手": EVEN,
    "香落ち": _handicap("lnsgkgsn1/1r5b1"),
    "右香落ち": _handicap("1nsgkgsnl/1r5b1"),
    "角落ち": _handicap("lnsgkgsnl/1r7"),
    "飛車落ち": _handicap("lnsgkgsnl/7b1"),
    "飛香落ち": _handicap("lnsgkgsn1/7b1"),
    "二枚落ち": _handicap("lnsgkgsnl/9"),
    "三枚落ち": _handicap("lnsgkgsn1/9"),
    "四枚落ち": _handicap("1nsgkgsn1/9"),
    "五枚落ち": _handicap("2sgkgsn1/9"),
    "左五枚落ち": _handicap("1nsgkgs2/9"),
    "六枚落ち": _handicap("2sgkgs2/9"),
    "八枚落ち": _handicap("3gkg3/9"),
    "十枚落ち": _handicap("4k4/9"),
}
_NAMED_STARTS = STANDARD_STARTS | {
    "左香落ち": STANDARD_STARTS["香落ち"],
    "飛落ち": STANDARD_STARTS["飛車落ち"],
    "七枚落ち": _handicap("2sgkg3/9"),
    "左七枚落ち": _handicap("2sgkg3/9"),
    "右七枚落ち": _handicap("3gkgs2/9"),
}

# A diagram's lines, in NFKC form. The one in Latin letters is that of old English-language sites.
_OWNERS = SIDES | {"攻方": 0, "詰方": 0, "玉方": 1, "受方": 1, "Black": 0, "White": 1, "": 0}
_HAND = re.compile(rf"({'|'.join(_OWNERS)})(?:の?持ち?駒| in hand)(?: *:(.*))?")
_TURN = re.compile(rf"{SIDE}番|手番 *[:=] *{SIDE}番?|(Black|White) to [Mm]ove")
_PLAYED = re.compile(rf"手数 *= *([0-9]{{1,5}})\b *({MARK}([1-9][{KANJI_DIGITS}])?)?.*")
_FILES = re.compile(r"9(?: *[1-8]){8}|(?:[1-8] *){8}9")
_BORDER = re.compile(r"\+[-―─ー]{9,}\+")
_LATIN = {name: piece for piece, name in PIECE_NAMES.items() if piece <= 8}
_CELL = re.compile(
    rf" *(?:[・*·.]|([vV^]?)({'|'.join(KIF_PIECES)})|([bw])([PLNSBRGK])((?<![GK])\+)?)"
)
_HELD = re.compile(r"[ ,、]*([歩香桂銀角飛金PLNSBRG])([0-9]{1,2}|十?[一二三四五六七八九]?)[ ,、]*")
_CSA_CELL = re.compile(r"\s*(?:\*|([+-])([A-Z]{2}))")
_CSA_PLACED = re.compile(r"\s*(00|[1-9]{2})([A-Z]{2})")


def _tokens(pattern: re.Pattern[str], text: str, line: Line) -> list[re.Match[str]]:
    """The matches that make up the whole of `text`."""
    found, end = [], 0
    while end < len(text):
        if not (match := pattern.match(text, end)):
            raise _unreadable(line, "cannot be read")
        found.append(match)
        end = match.end()
    return found


def _unreadable(line: Line, cause: str) -> UserError:
    return UserError(f"{shown(line[1])} on line {line[0]} {cause}")


def named_start(name: str) -> Setup:
    if start := _NAMED_STARTS.get(name) or _NAMED_STARTS.get(f"{name}ち"):
        return start
    raise UserError(f"the handicap {shown(name)} is unknown, and has no diagram")


def make_setup(board: Sequence[int], hands: Sequence[int], side: int, number: int = 1) -> Setup:
    if not all(0 <= count <= max(_SET) for count in hands):
        raise UserError("there are more pieces of one kind than a shogi set has")
    return bytes(board), bytes(hands), side, number


def _give_the_rest(board: Sequence[int], hands: list[int], side: int) -> None:
    for kind, total in enumerate(_SET):
        placed = sum(piece & 7 == kind + 1 for piece in board)
        hands[7 * side + kind] += max(0, total - placed - hands[kind] - hands[7 + kind])


class Diagram:
    """Collects the lines of a KIF's header that give the start."""

    def __init__(self) -> None:
        self.handicap = ""
        self.is_drawn = False
        self.moves_played: int | None = None  # before this position, if the diagram says
        self.last_target: int | None = None  # of the last of those moves, for a 同
        self._ranks: list[Line] = []
        self._hands: dict[int, tuple[Line, str]] = {}
        self._side: int | None = None
        self._flaw: UserError | None = None

    @staticmethod
    def owns(text: str) -> bool:
        patterns = (_HAND, _TURN, _PLAYED, _FILES, _BORDER)
        return text[0] == "|" or any(pattern.fullmatch(text) for pattern in patterns)

    def is_followed_by_another(self, text: str) -> bool:
        hand = _HAND.fullmatch(text)
        again = _OWNERS[hand[1]] in self._hands if hand else _FILES.fullmatch(text)
        return len(self._ranks) >= 9 and bool(again)

    def is_contradicted_by(self, handicap: str) -> bool:
        """Whether the board is whole, and not that of a handicap which we know by this name."""
        try:
            return self._board() != named_start(handicap)[0]
        except UserError:
            return False

    def take(self, line: Line) -> None:
        text = line[1]
        if hand := _HAND.fullmatch(text):
            if _OWNERS[hand[1]] in self._hands:
                self._flaw = _unreadable(line, "gives a hand for the second time")
            self._hands[_OWNERS[hand[1]]] = line, (hand[2] or "").strip()
        elif turn := _TURN.fullmatch(text):
            self._side = _OWNERS[turn[1] or turn[2] or turn[3]]
        elif played := _PLAYED.fullmatch(text):
            self.moves_played = int(played[1])
            if played[2] and self._side is None:
                self._side = 1 - MARKS[played[2][0]]
            if target := played[3]:
                self.last_target = square(f"{target[0]}{KANJI_DIGITS.index(target[1]) + 1}")
        else:
            self.is_drawn = True
            if text[0] == "|":
                self._ranks.append(line)
            elif text[0] != "+" and text.replace(" ", "") != "987654321":
                self._flaw = _unreadable(line, "does not run from file 9 to file 1")

    def setup(self) -> Setup:
        if self._flaw:
            raise self._flaw
        if self.is_drawn:
            board, named = self._board(), _NAMED_STARTS.get(self.handicap, EVEN)
            side = named[2] if board == named[0] else 0
        else:
            board, _, side, _ = named_start(self.handicap or "平手")
        hands, rest = [0] * 14, []
        for owner, (line, text) in self._hands.items():
            if re.fullmatch(r"残り駒?(全部|すべて|全て)?", text):
                rest.append(owner)
            elif text not in ("なし", "無し", "ナシ", "nothing", "none", "-"):
                for name, count in (held.groups() for held in _tokens(_HELD, text, line)):
                    hands[7 * owner + (KIF_PIECES | _LATIN)[name] - 1] += _count(count)
        for owner in rest:
            _give_the_rest(board, hands, owner)
        side = side if self._side is None else self._side
        return make_setup(board, hands, side, 1 + self.is_drawn * (self.moves_played or 0))

    def _board(self) -> bytes:
        if len(self._ranks) != 9:
            raise UserError("the diagram does not have nine ranks")
        board = bytearray(81)
        for rank, line in enumerate(self._ranks):
            cells, _, label = line[1][1:].partition("|")
            labels = (KANJI_DIGITS[rank], "abcdefghi"[rank], str(rank + 1))
            if label.split() and label.split()[0] not in labels:
                raise _unreadable(line, f"is not rank {rank + 1}")
            _set_rank(board, rank, map(_piece_in, _tokens(_CELL, cells.rstrip(), line)), line)
        return bytes(board)


def _count(text: str) -> int:
    if text.isascii():
        return int(text or 1)
    return sum(10 if digit == "十" else KANJI_DIGITS.index(digit) + 1 for digit in text)


def _piece_in(cell: re.Match[str]) -> int:
    if cell[2]:
        return KIF_PIECES[cell[2]] + WHITE * (cell[1] in ("v", "V"))
    return _LATIN[cell[4]] + 8 * bool(cell[5]) + WHITE * (cell[3] == "w") if cell[4] else 0


def _set_rank(board: bytearray, rank: int, cells: Iterable[int], line: Line) -> None:
    pieces = list(cells)
    if len(pieces) != 9:
        raise _unreadable(line, "does not have nine squares")
    board[rank::9] = reversed(pieces)


def _csa_piece(sign: str, name: str, line: Line) -> int:
    if name not in CSA_PIECES:
        raise _unreadable(line, f"has no piece {name}")
    return CSA_PIECES[name] + WHITE * (sign == "-")


def csa_setup(lines: Sequence[Line], first_mover: int | None) -> Setup:
    """From the `P` lines and the one with the side to move."""
    board, hands, ranks, rest, side = bytearray(81), [0] * 14, [], [], None
    for line in lines:
        kind, text = line[1][1:2], line[1][2:]
        if not kind:
            side = "+-".index(line[1])
        elif kind == "I":
            board[:] = EVEN[0]
            for place, name in (piece.groups() for piece in _tokens(_CSA_PLACED, text, line)):
                if place == "00" or board[square(place)] & 15 != _csa_piece("+", name, line):
                    raise _unreadable(line, "removes a piece that is not there")
                board[square(place)] = 0
        elif kind in "+-":
            for place, name in (piece.groups() for piece in _tokens(_CSA_PLACED, text, line)):
                if place + name == "00AL":
                    rest.append("+-".index(kind))
                elif place == "00" and (piece := _csa_piece("+", name, line)) <= len(_SET):
                    hands[7 * "+-".index(kind) + piece - 1] += 1
                elif place != "00" and board[square(place)] in (0, _csa_piece(kind, name, line)):
                    board[square(place)] = _csa_piece(kind, name, line)
                elif place + name != "00OU":  # a mate problem's unused king
                    raise _unreadable(line, f"cannot place {place}{name}")
        else:
            ranks.append(int(kind) - 1)
            cells = _tokens(_CSA_CELL, text, line)
            pieces = (_csa_piece(cell[1], cell[2], line) if cell[1] else 0 for cell in cells)
            _set_rank(board, ranks[-1], pieces, line)
    if ranks and sorted(ranks) != list(range(9)):
        raise UserError("the board does not have nine ranks")
    for owner in rest:
        _give_the_rest(board, hands, owner)
    if side is None and first_mover is None and any(re.match("PI.", text) for _, text in lines):
        raise UserError("no line + or - says who is to move in this handicap")
    return make_setup(board, hands, (first_mover or 0) if side is None else side)
