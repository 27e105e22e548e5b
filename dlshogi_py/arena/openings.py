"""The positions that a match's pairs start from."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from dlshogi_py.arena.referee import GameRules
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import Reject, Skips, refuse
from dlshogi_py.data.sources import KINDS
from dlshogi_py.data.text.writing import usi_text
from dlshogi_py.engine.api import Engine
from dlshogi_py.errors import UserError
from dlshogi_py.files import decode_text, read_bytes
from dlshogi_py.progress import Progress
from dlshogi_py.rules.board import Board

MAX_BYTES = 256 << 20
_RECORD_PLIES = 24
_CHECKED = 20_000  # even if they are not drawn, so that a short trial vouches for the file
_OWN_PLIES, _LEVEL_NODES, _LEVEL_MARGIN = 14, 32, 0.06


def _is_record(path: Path) -> bool:
    return KINDS.get(path.suffix.lower()) in ("kif", "csa", "hcp")


def _records(path: Path, reject: Reject) -> Iterator[tuple[str, str]]:
    for name, _, record in iter_records(path, reject, _RECORD_PLIES):
        yield name, usi_text(record)


def _candidates(path: Path, notify: Callable[[str], None]) -> Iterator[tuple[str, str]]:
    """Each opening's place, for messages, and its text."""
    if path.is_dir():
        skips = Skips()
        for file in filter(_is_record, sorted(path.rglob("*"))):
            yield from _records(file, skips)
        if count := skips.counts.total():
            notify(f"unreadable records skipped: {count}; the first is {skips.examples[0]}")
    elif _is_record(path):
        yield from _records(path, refuse)
    else:
        for number, line in enumerate(decode_text(read_bytes(path, MAX_BYTES)).splitlines(), 1):
            if text := line.partition("#")[0].strip():
                yield f"{path}, line {number}", text


def read_openings(
    path: Path, count: int, seed: int, rules: GameRules, notify: Callable[[str], None]
) -> list[str]:
    """Up to `count` different positions, in an order that the seed decides."""
    candidates = list(_candidates(path, notify))
    if not candidates:
        raise UserError(f"{path} holds no opening")
    random.Random(seed).shuffle(candidates)
    found: dict[str, str] = {}
    for index, (place, text) in enumerate(candidates):
        if len(found) >= count and index >= _CHECKED:
            break
        try:
            board = Board.from_usi(text)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        if board.move_number > rules.max_moves:
            raise UserError(
                f"{place}: the opening ends at move {board.move_number - 1}, which leaves nothing "
                f"to play within the move limit of {rules.max_moves}"
            )
        if outcome := board.outcome(rule=rules.entering_king_rule):
            raise UserError(f"{place}: the game is over already ({outcome.reason})")
        found.setdefault(board.sfen().rpartition(" ")[0], board.usi())
    return list(found.values())[:count]


def make_openings(count: int, seed: int, max_moves: int, progress: Progress) -> list[str]:
    """Moves drawn from the bundled network's policy, kept if a short search finds them level."""
    chance, found = random.Random(seed), dict[str, str]()
    plies = min(_OWN_PLIES, max_moves - 1)
    options = {"Precision": "fp32", "Backend": "native", "Threads": 1, "Softmax_Temperature": 120}
    options |= {"ReuseSubtree": False, "Mate_Root_Search": 0, "USI_Hash": 64}
    with Engine(options=options) as engine:
        for _ in range(20 * count):  # a very low move limit has only so many
            progress("making openings", len(found), count)
            board = Board()
            while board.move_number <= plies and board.outcome() is None:
                moves = engine.analyze(board, nodes=1).candidates
                board.push(chance.choices(moves, [move.prior for move in moves])[0].move)
            win_rate = engine.analyze(board, nodes=_LEVEL_NODES).win_rate or 0
            if abs(win_rate - 0.5) <= _LEVEL_MARGIN and board.outcome() is None:
                found.setdefault(board.sfen(), board.usi())
            if len(found) == count:
                break
    return list(found.values()) or [Board().usi()]
