"""Finds the move that a record means, from what it says of the piece and the squares."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import rsshogi.core

from dlshogi_py.rules.notation import format_move, format_sfen, parse_move, parse_sfen

if TYPE_CHECKING:
    from dlshogi_py.rules.game import Game
    from dlshogi_py.rules.notation import Setup

# Piece types count from 1 in board order. Promotion adds 8, and White adds 16.
CSA_NAMES = ("FU", "KY", "KE", "GI", "KA", "HI", "KI", "OU", "TO", "NY", "NK", "NG", "UM", "RY")
KIF_NAMES = (*"歩香桂銀角飛金玉と", "成香", "成桂", "成銀", *"馬龍")
CSA_PIECES = {name: piece for piece, name in enumerate(CSA_NAMES, 1)}
KIF_PIECES = {name: piece for piece, name in enumerate(KIF_NAMES, 1)}
KIF_PIECES |= {"王": 8, "杏": 10, "圭": 11, "全": 12, "竜": 14}
KANJI_DIGITS = "一二三四五六七八九"
MARKS = {**dict.fromkeys("▲▼☗⛊", 0), **dict.fromkeys("△▽☖⛉", 1)}
PROMOTION = 0x4000
IN_HAND = 80  # plus the piece type, as a move's origin
_GOLD, _HORSE = 7, 13

MARK = f"[{''.join(MARKS)}]"
# For text in Unicode's NFKC form, where digits, brackets and spaces are ASCII.
JAPANESE_MOVE = (
    rf"({MARK})? ?(?:([1-9{KANJI_DIGITS}]{{2}})同?|同) *({'|'.join(KIF_PIECES)})"
    r"([左右直]?[上引寄行入]?)(打|不成|生|成)?(?: ?\(([1-9]{2}|00)\))?"
)
_JAPANESE_MOVE = re.compile(JAPANESE_MOVE)
_CSA_MOVE = re.compile(r"([+-]?)([0-9]{2})([0-9]{2})([A-Z]{2})")
_DIGITS = str.maketrans(KANJI_DIGITS, "123456789")


class Notation(NamedTuple):
    """What the text states. None is what it leaves to the position."""

    side: int | None
    piece: int  # 0 if unnamed
    origin: int | None
    target: int | None  # None is the square of the move before
    promotes: bool | None  # None in CSA, which names the piece as it is after the move
    manner: str = ""  # such as 左 or 引, which tells apart pieces that can reach one square


def square(digits: str) -> int:
    return 9 * (int(digits[0]) - 1) + int(digits[1]) - 1


@lru_cache(1 << 15)
def japanese_notation(text: str) -> Notation | None:
    if not (match := _JAPANESE_MOVE.fullmatch(text)):
        return None
    mark, target, name, manner, action, digits = match.groups()
    piece, origin = KIF_PIECES[name], square(digits) if digits and digits != "00" else None
    if action == "打" or digits == "00":
        if piece > _GOLD:
            return None
        origin = IN_HAND + piece
    target = square(target.translate(_DIGITS)) if target else None
    return Notation(MARKS.get(mark), piece, origin, target, action == "成", manner)


@lru_cache(1 << 15)
def csa_notation(text: str) -> Notation | None:
    """None if it has not the form of a move. A square or a piece that does not exist is illegal."""
    if not (match := _CSA_MOVE.fullmatch(text)):
        return None
    sign, origin, target, name = match.groups()
    piece, dropped = CSA_PIECES.get(name, 0), origin == "00"
    if not piece or "0" in (target if dropped else origin + target) or (dropped and piece > _GOLD):
        return IMPOSSIBLE
    start = IN_HAND + piece if dropped else square(origin)
    return Notation("+-".index(sign) if sign else None, piece, start, square(target), None)


@lru_cache(1 << 14)
def usi_notation(text: str) -> Notation:
    try:
        move = parse_move(text)
    except ValueError:
        return IMPOSSIBLE
    return Notation(None, 0, move >> 7 & 127, move & 127, bool(move & PROMOTION))


IMPOSSIBLE = Notation(side=2, piece=0, origin=0, target=0, promotes=False)  # no side can play it


class ComposedGame:
    """A mate problem that starts where no game could be. `Game` refuses those; rsshogi does not."""

    def __init__(self, start: "Setup") -> None:
        self._board = rsshogi.core.Board(format_sfen(start))

    @property
    def side(self) -> int:
        return self.setup()[2]

    def setup(self) -> "Setup":
        return parse_sfen(self._board.to_sfen())

    def legal_moves(self) -> list[int]:
        return [parse_move(move.to_usi()) for move in self._board.legal_moves()]

    def is_legal(self, move: int) -> bool:
        return move in self.legal_moves()

    def push(self, move: int) -> None:
        self._board.apply_usi(format_move(move))


def matching_moves(
    game: "Game | ComposedGame", notation: Notation, last_target: int | None
) -> list[int]:
    """The legal moves that fit."""
    side, piece, origin, target, promotes, manner = notation
    target = last_target if target is None else target
    if target is None or (side is not None and side != game.side):
        return []
    if origin is None:
        board = game.setup()[0]
        origins = {move >> 7 & 127 for move in game.legal_moves() if move & 127 == target}
        own = [start for start in origins if start <= IN_HAND and board[start] & 15 == piece]
        # 打 is written only if a piece on the board could go there too.
        if not own and not manner and piece <= _GOLD:
            own = [IN_HAND + piece]
        own = _by_manner(own, target, piece, manner, game.side)
        moves = (start << 7 | target | PROMOTION * bool(promotes) for start in own)
        return [move for move in moves if game.is_legal(move)]
    if piece and origin <= IN_HAND and (standing := game.setup()[0][origin] & 15) != piece:
        if promotes is not None or standing + 8 != piece:
            return []
        promotes = True
    move = origin << 7 | target | (PROMOTION if promotes else 0)
    return [move] if game.is_legal(move) else []


def _by_manner(origins: list[int], target: int, piece: int, manner: str, side: int) -> list[int]:
    def behind(origin: int) -> int:
        return (origin % 9 - target % 9) * (-1 if side else 1)

    def leftward(origin: int) -> int:
        return (origin // 9 - target // 9) * (-1 if side else 1)

    for word in reversed(manner):  # the direction first: 左 and 右 choose among what is left
        if word in "左右":
            sign = 1 if word == "左" else -1
            # Two horses or dragons are left and right of each other, wherever the square is.
            reach = [sign * leftward(x) for x in origins] + [0] * (piece < _HORSE)
            origins = [x for x in origins if sign * leftward(x) == max(reach)]
        elif word == "直":
            origins = [x for x in origins if leftward(x) == 0 and behind(x) > 0]
        else:
            wanted = {"引": -1, "寄": 0}.get(word, 1)
            origins = [x for x in origins if max(-1, min(1, behind(x))) == wanted]
    return origins


def moved_pieces(start: "Setup", moves: list[int]) -> list[int]:
    """The type of each move's piece, before any promotion."""
    board, pieces = bytearray(start[0]), []
    for move in moves:
        origin = move >> 7 & 127
        pieces.append(origin - IN_HAND if origin > IN_HAND else board[origin] & 15)
        board[move & 127] = pieces[-1] + 8 * bool(move & PROMOTION)
    return pieces
