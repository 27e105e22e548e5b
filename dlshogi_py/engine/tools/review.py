"""`analyze RECORD`: a game move by move, with its mistakes marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import refuse
from dlshogi_py.engine.analysis import Analysis
from dlshogi_py.engine.api import Engine
from dlshogi_py.errors import UserError
from dlshogi_py.progress import Progress
from dlshogi_py.rules.board import Board, Color
from dlshogi_py.rules.notation import format_move

# The least loss of win rate that earns each mark.
_MARKS = {"blunder": 0.2, "mistake": 0.1, "inaccuracy": 0.05}


@dataclass(frozen=True)
class Verdict:
    number: int
    side: Color
    move: str
    black_win_rate: float  # after the move
    loss: float  # of the mover's win rate, against the best move
    mark: str | None
    best_line: tuple[str, ...]  # from the position before the move

    @property
    def points(self) -> int:
        """The loss, rounded down so that it never reaches the next mark's threshold."""
        return int(100 * self.loss)


def read_game(path: Path, number: int | None) -> Record:
    """Game `number`, counted from 1; with None, the file must have just one."""
    found, count = None, 0
    for count, (_, _, record) in enumerate(iter_records(path, refuse), 1):
        if number is None and count > 1:
            raise UserError(f"{path} holds several games; choose one with --game")
        found = record
        if count == number:
            break
    if found is None or count < (number or 1):
        raise UserError(f"{path} has no game {number or 1}: it holds {count}")
    return found


def _win_rate(board: Board, analysis: Analysis) -> float:
    """For the side to move."""
    if outcome := board.outcome():
        return 0.5 if outcome.winner is None else float(outcome.winner == board.turn)
    return 0.5 if analysis.win_rate is None else analysis.win_rate


def review(
    engine: Engine, record: Record, nodes: int | None, seconds: float | None, progress: Progress
) -> list[Verdict]:
    board, moves = Board(record.sfen), list(map(format_move, record.moves))
    seen: list[tuple[Color, Analysis, float]] = []
    for ply in range(len(moves) + 1):
        progress("analysing the game", ply, len(moves) + 1)
        analysis = engine.analyze(board, nodes=nodes, seconds=seconds)
        seen.append((board.turn, analysis, _win_rate(board, analysis)))
        if ply < len(moves):
            board.push(moves[ply])
    verdicts = []
    for ply, ((side, before, best), (_, _, reply)) in enumerate(pairwise(seen)):
        # The engine's own move is no mistake, even if it sees more once the move is made.
        loss = 0.0 if moves[ply] == before.best_move else max(0.0, best - (1 - reply))
        mark = next((name for name, least in _MARKS.items() if loss >= least), None)
        line: Sequence[str] = ("win",) if before.best_move == "win" else before.candidates[0].line
        black = reply if side == "white" else 1 - reply
        number = record.number_offset + ply + 1
        verdicts.append(Verdict(number, side, moves[ply], black, loss, mark, tuple(line)))
    return verdicts
