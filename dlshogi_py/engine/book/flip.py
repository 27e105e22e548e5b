"""The same position or move for the other colour: the board turned round, the sides swapped."""

import dataclasses
import re

from dlshogi_py.engine.book.base import BookMove

_OPPOSITE = str.maketrans("123456789abcdefghi", "987654321ihgfedcba")


def flipped_position(position: str) -> str:
    """Of the first three fields of an SFEN."""
    board, side, hands = position.split()
    turned = "".join(reversed(re.findall(r"\+?.", board)))
    black, white = ("".join(re.findall(rf"\d*[{letters}]", hands)) for letters in ("A-Z", "a-z"))
    return f"{turned} {'W' if side == 'b' else 'B'} {white + black or '-'}".swapcase()


def flipped_move(found: BookMove) -> BookMove:
    """A score is for the side to move, so it stays."""

    def turned(move: str) -> str:
        return re.sub("[1-9][a-i]", lambda square: square[0].translate(_OPPOSITE), move)

    reply = found.reply and turned(found.reply)
    return dataclasses.replace(found, move=turned(found.move), reply=reply)
