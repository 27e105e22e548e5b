"""Reads JKF, the JSON form of a KIF."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Literal

import msgspec

from dlshogi_py.data.record import Variations
from dlshogi_py.data.text.diagram import EVEN, WHITE, make_setup, named_start
from dlshogi_py.data.text.draft import Draft, WrittenMove
from dlshogi_py.data.text.endings import CSA_ENDINGS, kif_ending
from dlshogi_py.data.text.lines import TooLarge
from dlshogi_py.data.text.moves import CSA_NAMES, CSA_PIECES, IMPOSSIBLE, IN_HAND, Notation, square
from dlshogi_py.data.text.unknown import shown
from dlshogi_py.rules.notation import Setup
from dlshogi_py.util.errors import UserError, first_line, quoted

MAX_CHARACTERS = 4 << 20  # JSON is parsed whole, into objects of up to 30 times its size
_PRESETS = {
    "HIRATE": "平手",
    "KY": "香落ち",
    "KY_R": "右香落ち",
    "KA": "角落ち",
    "HI": "飛車落ち",
    "HIKY": "飛香落ち",
    "2": "二枚落ち",
    "3": "三枚落ち",
    "4": "四枚落ち",
    "5": "五枚落ち",
    "5_L": "左五枚落ち",
    "6": "六枚落ち",
    "7_L": "左七枚落ち",
    "7_R": "右七枚落ち",
    "8": "八枚落ち",
    "10": "十枚落ち",
}
_MANNERS = str.maketrans("LCRUMD", "左直右上寄引", "H")  # H is a drop
_GAP = re.compile(r"[\s\ufeff\x1a\0]*")
_Coordinate = Annotated[int, msgspec.Meta(ge=1, le=9)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e7)]


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key would otherwise lose a promotion, a piece or the whole start."""


class _Place(_Strict):
    x: _Coordinate
    y: _Coordinate


class _Move(_Strict):
    piece: str
    color: Literal[0, 1] | None = None
    origin: _Place | None = msgspec.field(default=None, name="from")
    to: _Place | None = None
    same: bool | None = None
    promote: bool | None = None
    capture: str | None = None
    relative: Annotated[str, msgspec.Meta(pattern=r"\A[LCR]?[UMD]?H?\Z")] | None = None


class _Time(msgspec.Struct):
    h: _Amount | None = None
    m: _Amount = 0
    s: _Amount = 0


class _Times(msgspec.Struct):
    now: _Time | None = None


class _Entry(_Strict):
    move: _Move | None = None
    special: str | None = None
    time: _Times | None = None
    comments: list[str] | None = None
    forks: list[list["_Entry"]] | None = None


class _Square(_Strict):
    color: Literal[0, 1] | None = None
    kind: str | None = None


class _Position(_Strict):
    color: Literal[0, 1]
    board: list[list[_Square]]  # by file, then rank
    hands: tuple[dict[str, int], dict[str, int]]


class _Initial(_Strict):
    preset: str = "OTHER"
    data: _Position | None = None


class _Game(_Strict):
    moves: list[_Entry]
    header: dict[str, str | None] = {}
    initial: _Initial | None = None


def looks_like_jkf(lines: Sequence[str]) -> bool:
    text = "".join(lines)
    return (
        text.startswith(("{", "[")) and re.search(r'"(header|initial)"\s*:\s*\{', text) is not None
    )


def read_jkf(pieces: Iterable[str]) -> Iterator[Draft]:
    """Of one game, a list of games, or several of those one after another."""
    text = ""
    for piece in pieces:
        if len(text := text + piece) > MAX_CHARACTERS:
            raise TooLarge(f"a JKF file is limited to {MAX_CHARACTERS >> 20} MB")
    line, begin, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line, begin = line + text.count("\n", begin, gap.end()), gap.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, begin)
        except (ValueError, RecursionError) as error:
            draft = Draft(line, "jkf", lambda: EVEN)
            cause = getattr(error, "msg", first_line(error))
            draft.spoil(getattr(error, "lineno", line), f"from here on it is not JSON: {cause}")
            yield draft
            return
        yield from (_draft(line, game) for game in (value if isinstance(value, list) else [value]))


def _draft(line: int, value: object) -> Draft:
    draft = Draft(line, "jkf", lambda: EVEN)
    try:
        game = msgspec.convert(value, _Game)
        draft.variations = Variations(_count_forks(game.moves))
    except (msgspec.ValidationError, RecursionError, UnicodeError) as error:
        draft.spoil(line, f"the game is not JKF: {quoted(first_line(error))}")
        return draft
    draft.start = partial(_start, game.initial, game.header.get("手合割") or "平手")
    for key, text in game.header.items():
        if key != "手合割" and text is not None:
            draft.kif_field(_valid(key), _valid(text))
    ended = False
    for entry in game.moves:
        if entry.move:
            if ended:
                draft.spoil(line, "a move follows the end of the game")
            now = (entry.time and entry.time.now) or _Time()
            seconds = 3600 * (now.h or 0) + 60 * now.m + now.s
            draft.add(WrittenMove(line, _move_text(entry.move), _notation(entry.move), seconds))
        if entry.special is not None:
            ended = True
            if ending := CSA_ENDINGS.get(entry.special) or kif_ending(entry.special):
                draft.ending = ending
            else:
                draft.spoil(line, f"the ending {shown(entry.special)} is unknown")
        for comment in entry.comments or ():
            draft.kif_remark(_valid(comment), ended=ended)
    draft.apply_result_fields()
    return draft


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no file could then hold."""
    return text.encode(errors="replace").decode()


def _count_forks(entries: list[_Entry]) -> int:
    return sum(1 + _count_forks(fork) for entry in entries for fork in entry.forks or ())


def _move_text(move: _Move) -> str:
    return f"{move.piece} to {f'{move.to.x}{move.to.y}' if move.to else 'the same square'}"


def _notation(move: _Move) -> Notation:
    piece, relative = CSA_PIECES.get(move.piece), move.relative or ""
    if piece is None or not (move.to or move.same):
        return IMPOSSIBLE
    origin, target = (square(f"{at.x}{at.y}") if at else None for at in (move.origin, move.to))
    if origin is None and "H" in relative:
        origin = IN_HAND + piece
    manner = relative.translate(_MANNERS)
    return Notation(move.color, piece, origin, target, bool(move.promote), manner)


def _start(initial: _Initial | None, handicap: str) -> Setup:
    if initial is None:
        return named_start(handicap)
    if (data := initial.data) is None:
        return named_start(_PRESETS.get(initial.preset, initial.preset))
    if [len(file) for file in data.board] != [9] * 9:
        raise UserError("the board does not have nine files of nine squares")
    board = []
    for cell in (cell for file in data.board for cell in file):
        if cell.kind is not None and (cell.kind not in CSA_PIECES or cell.color is None):
            raise UserError(f"{shown(cell.kind)} on the board is not a piece with a colour")
        board.append(CSA_PIECES[cell.kind] + WHITE * (cell.color or 0) if cell.kind else 0)
    for name in (name for hand in data.hands for name, count in hand.items() if count):
        if name not in CSA_NAMES[:7]:
            raise UserError(f"{shown(name)} cannot be in hand")
    hands = [hand.get(name, 0) for hand in data.hands for name in CSA_NAMES[:7]]
    return make_setup(board, hands, data.color)
