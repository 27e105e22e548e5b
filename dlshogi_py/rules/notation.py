"""SFEN and USI move text. Only text that parses here goes on to the compiled rules."""

import re

from dlshogi_py.util.errors import UserError, quoted

# The 81 squares, 14 hand counts (Black then White, P L N S B R G), side to move, move number.
Setup = tuple[bytes, bytes, int, int]
START_SFEN = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
_MAX_MOVE_NUMBER = 999_999
_FULL_SET = 40

_LETTERS = "PLNSBRGK"
_NAMES = [*_LETTERS, *("+" + letter for letter in _LETTERS[:6])]
PIECE_NAMES = dict(enumerate(_NAMES, 1)) | {
    code: name.lower() for code, name in enumerate(_NAMES, 17)
}
_PIECE_CODES = {name: code for code, name in PIECE_NAMES.items()}
_HAND_SLOTS = "PLNSBRGplnsbrg"
_SQUARE_NAMES = [f"{file}{rank}" for file in "123456789" for rank in "abcdefghi"]
_ORIGIN_NAMES = [*_SQUARE_NAMES, *(letter + "*" for letter in _LETTERS[:7])]
_ORIGINS = {name: number for number, name in enumerate(_ORIGIN_NAMES)}
_MOVE = re.compile(r"[1-9][a-i][1-9][a-i]\+?|[PLNSBRG]\*[1-9][a-i]")
_PROMOTION = 0x4000


def lacks_pieces(setup: Setup) -> bool:
    """Whether some of the 40 pieces are missing, as in a handicap game."""
    return 81 - setup[0].count(0) + sum(setup[1]) < _FULL_SET


def parse_move(usi: str) -> int:
    if not _MOVE.fullmatch(usi):
        raise UserError(f"{quoted(usi)} is not a USI move such as 7g7f, 8h2b+ or P*5e")
    return _ORIGINS[usi[:2]] << 7 | _ORIGINS[usi[2:4]] | (_PROMOTION if len(usi) == 5 else 0)


def format_move(move: int) -> str:
    suffix = "+" if move & _PROMOTION else ""
    return _ORIGIN_NAMES[move >> 7 & 127] + _SQUARE_NAMES[move & 127] + suffix


def parse_sfen(sfen: str) -> Setup:
    """Read an SFEN, whose move number may be left out."""
    fields = sfen.split(maxsplit=4)
    if len(fields) not in (3, 4):
        raise UserError("expected a board, b or w, the hands, and a move number")
    if fields[1] not in ("b", "w"):
        raise UserError(f"the side to move is {quoted(fields[1])}, not b or w")
    number = fields[3] if len(fields) == 4 else "1"
    if not re.fullmatch(r"[0-9]{1,6}", number):
        raise UserError(f"the move number {quoted(number)} is not from 1 to {_MAX_MOVE_NUMBER}")
    # Some tools write 0 where they have no move number.
    move_number = max(1, int(number))
    return _parse_board(fields[0]), _parse_hands(fields[2]), int(fields[1] == "w"), move_number


def _parse_board(text: str) -> bytes:
    rows = text.split("/", 9)
    if len(rows) != 9:
        raise UserError("the board does not have 9 ranks")
    board = bytearray(81)
    for rank, row in enumerate(rows):
        cells: list[int] = []
        for token in re.findall(r"\+?.", row[:20]):
            if token in _PIECE_CODES:
                cells.append(_PIECE_CODES[token])
            elif token in "123456789":
                cells += [0] * int(token)
            else:
                raise UserError(f"{quoted(token)} in rank {rank + 1} is not a piece")
        if len(cells) != 9:
            raise UserError(f"rank {rank + 1} does not have 9 squares")
        board[rank::9] = bytes(reversed(cells))
    return bytes(board)


def _parse_hands(text: str) -> bytes:
    if text == "-":
        return bytes(14)
    if len(text) > 60 or not re.fullmatch(r"(?:(?:[1-9][0-9]?)?[PLNSBRGplnsbrg])+", text):
        raise UserError(f"the hands {quoted(text)} are not - or a list such as 2Pb")
    counts = [0] * 14
    for count, letter in re.findall(r"([0-9]*)(.)", text):
        counts[_HAND_SLOTS.index(letter)] += int(count or 1)
    if max(counts) > 18:
        raise UserError("there are more pieces of one kind than a shogi set has")
    return bytes(counts)


def format_hand(hands: bytes, letters: str) -> str:
    counts = ((hands[_HAND_SLOTS.index(letter)], letter) for letter in letters)
    return "".join(f"{n if n > 1 else ''}{letter}" for n, letter in counts if n)


def format_sfen(setup: Setup) -> str:
    board, hands, side, move_number = setup
    rows = ("".join(PIECE_NAMES.get(code, ".") for code in board[r::9][::-1]) for r in range(9))
    squares = re.sub(r"\.+", lambda run: str(len(run[0])), "/".join(rows))
    return f"{squares} {'bw'[side]} {format_hand(hands, 'RBGSNLPrbgsnlp') or '-'} {move_number}"
