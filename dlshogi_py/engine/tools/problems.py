"""Mate problems as people type and save them, and their answers."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.sources import find_files
from dlshogi_py.engine.mate_problems import is_composed, solve_problem
from dlshogi_py.engine.tools.wording import Wording
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.dfpn import Solver
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify
from dlshogi_py.util.recipes import check_range

_DEFAULT_SECONDS = 60
_TABLE_BYTES = 512 << 20  # it grows to this only as it fills
_FIRST = "solving each game's first position; --last takes its last"
_LAST = "solving the position after a USI line's moves, where they are not its solution"
_CLOCK_NODES = 1000  # the clock counts only after these, so that an easy problem is always solved


def typed_problem(text: str) -> tuple[str, Board, int]:

    board = Board.from_usi(text)
    start, moves = board.copy(), game_of(board).history()
    for _ in moves:
        start.pop()
    return ("", start, len(moves)) if _is_a_solution(start, moves) else ("", board, 0)


def read_problems(path: Path, last: bool) -> tuple[list[tuple[str, Board, int]], list[str]]:
    """Each with its name and the length of its recorded solution; and what could not be read."""

    problems, skipped, notes = [], list[str](), set[str]()

    def reject(name: str, _: str, detail: str) -> None:
        skipped.append(f"{name}: {detail}")

    for file in find_files([path], reject):
        records = list(iter_records(file, reject))
        for name, place, record in records:
            try:
                board = Board(record.sfen)  # the readers let through some that no game could reach
            except UserError as error:
                reject(name, "illegal", f"{place}: {error}")
                continue
            is_problem = is_composed(record.start) or _is_a_solution(board, record.moves)
            # In a list of USI positions, any other moves lead to the problem.
            played = last or (record.kind == "usi" and not is_problem)
            for move in record.moves if played else ():
                board.push(format_move(move))
            if record.length and not (last or is_problem):
                notes.add(_LAST if played else _FIRST)
            recorded = record.length if is_problem and not played else 0
            problems.append((f"{name}, {place}" if len(records) > 1 else name, board, recorded))
    if not problems:
        raise UserError(skipped[0] if skipped else f"{path} holds no problem")
    for line in skipped:
        notify(f"skipped {line}")
    for note in sorted(notes):
        notify(note)
    return problems, skipped


def _is_a_solution(board: Board, moves: Sequence[int]) -> bool:
    """Whether the side to move gives check with each of its moves, and makes the last.

    The side that is then to move is in check, so its own mate is hardly the question.
    """

    game = game_of(board).copy()
    for ply, move in enumerate(moves):
        game.push(move)
        if ply % 2 == 0 and not game.in_check():
            return False
    return len(moves) % 2 == 1


@cache
def _solver() -> Solver:

    return Solver(_TABLE_BYTES)


def solve(
    board: Board, seconds: float | None, nodes: int | None = None, rules: str | None = None
) -> dict[str, Any]:

    if seconds is not None:
        check_range("seconds", seconds, 0.001, 10**7)
    game, most = game_of(board), nodes or float("inf")
    deadline = time.monotonic() + (seconds or (float("inf") if nodes else _DEFAULT_SECONDS))
    rules = rules or ("composed" if is_composed(game.setup()) else "game")

    def go_on(done: int) -> bool:
        return done < most and (done < _CLOCK_NODES or time.monotonic() < deadline)

    found = solve_problem(_solver(), game, go_on, composed=rules == "composed")
    return {
        "sfen": board.sfen(),
        "result": found.result,
        "line": list(map(format_move, found.line)),
        "shortest": found.shortest,
        "rules": rules,
        "futile": found.futile,
    }


def sentence(board: Board, solved: dict[str, Any], recorded: int, words: Wording) -> str:
    line = solved["line"]
    if line:
        text = words.say("mate in {}: {}", len(line), words.line(board, line))
        text += (
            words.say(" (by composers' rules, without futile interpositions)") * solved["futile"]
        )
        text += words.say(" (not proved shortest)") * (not solved["shortest"])
    elif solved["result"] == "nomate":
        text = words.say("no mate by checks")
    else:
        text = words.say("not solved within the limit")
    return text + words.say("; the record has {} plies", recorded) * (
        recorded not in (0, len(line))
    )
