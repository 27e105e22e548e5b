"""The slow, obvious reference for mate problems, on cshogi's rules of movement."""

import random
from functools import cache

import cshogi

from dlshogi_py import Board, UserError

NEVER = 999


def _after(sfen, move):
    board = cshogi.Board(sfen)
    board.push(move)
    return board


def _text(board):
    return board.sfen().rpartition(" ")[0] + " 1"


@cache
def _checks(sfen):
    boards = {move: _after(sfen, move) for move in cshogi.Board(sfen).legal_moves}
    return [(move, _text(board)) for move, board in boards.items() if board.is_check()]


@cache
def attack(sfen, limit, composed):
    """The length of the shortest mate, or NEVER if it is more than `limit`."""
    lengths = (1 + defend(x, limit - 1, composed) for _, x in _checks(sfen)) if limit > 0 else ()
    return min([NEVER, *lengths])


@cache
def defend(sfen, limit, composed):
    board, longest, blocks = cshogi.Board(sfen), 0, []
    for reply in list(board.legal_moves):
        length = min(1 + attack(_text(_after(sfen, reply)), limit - 1, composed), NEVER)
        king_moves = cshogi.move_from(reply) == board.king_square(board.turn)
        if composed and not king_moves and not board.piece(cshogi.move_to(reply)):
            blocks.append((length, reply))
        elif (longest := max(longest, length)) == NEVER:
            return NEVER
    for length, reply in sorted(blocks):
        if all(defend(x, longest, True) > longest for x in _handed_back(sfen, reply)):
            longest = max(longest, length)
            if longest == NEVER:
                break
    return longest


def _handed_back(sfen, reply):
    before, blocked = cshogi.Board(sfen), _after(sfen, reply)
    square, king = cshogi.move_to(reply), before.king_square(before.turn)
    for move, taken in _checks(_text(blocked)):
        if cshogi.move_is_drop(move) or cshogi.move_to(move) != square:
            continue
        a, b = ((x // 9 - king // 9, x % 9 - king % 9) for x in (cshogi.move_from(move), square))
        if a[0] * b[1] == a[1] * b[0] and a[0] * b[0] + a[1] * b[1] > b[0] ** 2 + b[1] ** 2:
            pieces, turn, *_ = taken.split()
            hand = _text(blocked).split()[2].strip("-")
            letter = "plnsbrg"[blocked.piece_type(square) % 8 - 1]
            hands = [letter.upper() if turn == "b" else letter, hand]
            yield _text(cshogi.Board(Board(f"{pieces} {turn} {''.join(hands)} 1").sfen()))


def small_problem(seed):
    """A king near its corner, pieces that check from afar, and a few to interpose."""
    rng = random.Random(seed)
    while True:
        squares = {(rng.randrange(2), rng.randrange(3)): "k"}
        for piece in rng.sample(["R", "+R", "B", "+B", "L"], rng.randint(2, 3)):
            squares.setdefault((rng.randrange(7), rng.randrange(6)), piece)
        for piece in rng.choices("GSNPpglsn", k=rng.randint(1, 4)):
            squares.setdefault((rng.randrange(4), rng.randrange(4)), piece)
        rows = ["".join(squares.get((rank, 8 - x), "1") for x in range(9)) for rank in range(9)]
        for run in range(9, 1, -1):
            rows = [row.replace("1" * run, str(run)) for row in rows]
        hands = rng.choice(["", "", "G", "S", "P"]) + "".join(rng.sample("gsnp", rng.randint(1, 2)))
        try:
            sfen = Board(f"{'/'.join(rows)} b {hands} 1").sfen()
        except UserError:
            continue
        if _checks(sfen):
            return sfen
