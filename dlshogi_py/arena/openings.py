"""The positions that a match's pairs start from."""

import random
from collections.abc import Iterator
from pathlib import Path

from dlshogi_py.arena.referee import GameRules
from dlshogi_py.data.readers import TRAINING_KINDS, identified_sources, records_in
from dlshogi_py.data.skips import Reject, Skips, refuse
from dlshogi_py.data.sources import find_files, has_known_extension
from dlshogi_py.data.text.reading import usi_positions
from dlshogi_py.data.text.unknown import is_binary
from dlshogi_py.data.text.usi import position_text
from dlshogi_py.engine.api import Engine
from dlshogi_py.rules.board import Board
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify, progress

MAX_BYTES = 256 << 20
_MAX_OPENINGS = 5_000_000
_RECORD_PLIES = 24
_TRAINING_GAMES = 100_000  # such a file may hold billions of positions
_CHECKED = 20_000  # even if they are not drawn, so that a short trial vouches for the file
_OWN_PLIES, _LEVEL_NODES, _LEVEL_MARGIN = 14, 32, 0.06


def _openings_in(path: Path, reject: Reject, rules: GameRules) -> Iterator[tuple[str, str]]:
    """A USI line is an opening as it stands. Of a game, the opening is its first moves."""
    for source in identified_sources(path, reject):
        if source.kind == "usi":
            for number, text in usi_positions(source, reject):
                if is_binary(text):
                    reject(source.name, "malformed", f"line {number}: the line is not text")
                else:
                    yield f"{source.name}, line {number}", text
            continue
        for count, (place, record) in enumerate(records_in(source, reject, _RECORD_PLIES)):
            if source.kind in TRAINING_KINDS and count == _TRAINING_GAMES:
                notify(f"the openings come from the first {count:,} games of {source.name}")
                break
            moves = record.moves[:_RECORD_PLIES]
            text = position_text(record.sfen, moves)
            # A training file holds positions from any stage of its games, the last moves too.
            if source.kind not in TRAINING_KINDS or _obstacle(Board.from_usi(text), rules) is None:
                yield f"{source.name}, {place}", text


def _candidates(path: Path, rules: GameRules) -> Iterator[tuple[str, str]]:
    """Each opening's place, for messages, and its text."""
    if not path.is_dir():
        yield from _openings_in(path, refuse, rules)
        return
    skips = Skips()
    files = sorted(find_files([path], skips))
    # Beside records, a file such as a .txt is more likely a note on them than more of them.
    records = list(filter(has_known_extension, files)) or files
    for file in records:
        yield from _openings_in(file, skips, rules)
    if count := skips.counts.total():
        notify(f"unreadable records skipped: {count}; the first is {skips.examples[0]}")
    if others := sorted(set(files) - set(records)):
        notify(f"files without a record's extension: {len(others)}; the first is {others[0]}")


def _obstacle(board: Board, rules: GameRules) -> str | None:
    """Why no game can start here."""
    if board.move_number > rules.max_moves:
        return (
            f"the opening ends at move {board.move_number - 1}, which leaves nothing "
            f"to play within the move limit of {rules.max_moves}"
        )
    outcome = board.outcome(rule=rules.entering_king_rule)
    return f"the game is over already ({outcome.reason})" if outcome else None


def read_openings(path: Path, count: int, seed: int, rules: GameRules) -> list[str]:
    """Up to `count` different positions, in an order that the seed decides."""
    candidates, size = [], 0
    for candidate in _candidates(path, rules):
        candidates.append(candidate)
        size += len(candidate[1])
        if size > MAX_BYTES or len(candidates) > _MAX_OPENINGS:
            limits = f"{_MAX_OPENINGS:,} openings or {MAX_BYTES >> 20} MB of them"
            raise UserError(f"{path} holds more than {limits}; give a part of it")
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
        if obstacle := _obstacle(board, rules):
            raise UserError(f"{place}: {obstacle}")
        found.setdefault(board.sfen().rpartition(" ")[0], board.usi())
    return list(found.values())[:count]


def make_openings(count: int, seed: int, max_moves: int) -> list[str]:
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
