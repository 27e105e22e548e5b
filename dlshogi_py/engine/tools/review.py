"""`analyze RECORD`: a game move by move, with its mistakes marked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import refuse
from dlshogi_py.engine.analysis import Analysis
from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import COLORS, Board, Color, game_of
from dlshogi_py.rules.dfpn import MAX_PLIES, Solver
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

# The least loss of win rate that earns each mark.
_MARKS = {"blunder": 0.2, "mistake": 0.1, "inaccuracy": 0.05}
_SOLVER_BYTES, _SOLVER_NODES = 16 << 20, 300_000  # for each question about a mate


@dataclass(frozen=True)
class Verdict:
    number: int
    side: Color
    move: str
    black_win_rate: float  # after the move
    loss: float  # of the mover's win rate, against the best move
    mark: str | None
    best_line: tuple[str, ...]  # from the position before the move
    is_best: bool = False  # it is the engine's own choice
    missed_mate: int | None = None  # the plies of a mate by checks that the move gave up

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
    try:
        Game(*found.start)
    except UserError as error:
        raise UserError(f"{path}: its position is not legal: {error}") from None
    return found


def _win_rate(board: Board, analysis: Analysis) -> float:
    """For the side to move."""
    if outcome := board.outcome():
        return 0.5 if outcome.winner is None else float(outcome.winner == board.turn)
    return 0.5 if analysis.win_rate is None else analysis.win_rate


def _may_keep_a_mate(solver: Solver, board: Board) -> bool:
    """After a move: False if it is proved that some reply escapes every mate by checks."""
    game = game_of(board)
    if not game.in_check():
        return False
    for reply in game.legal_moves():
        game.push(reply)
        verdict = solver.solve(game, MAX_PLIES, _SOLVER_NODES // 10)[0]
        game.pop()
        if verdict == "none":
            return False
    return True


def _missed_mate(solver: Solver, board: Board, move: str) -> tuple[str, ...]:
    """The line of a mate by checks that `move` gives up, or nothing."""
    after = board.copy()
    after.push(move)
    if _may_keep_a_mate(solver, after):
        return ()
    solution = solve_problem(
        solver, game_of(board), lambda nodes: nodes < _SOLVER_NODES, composed=False
    )
    return tuple(map(format_move, solution.line))


def review(
    engine: Engine, record: Record, nodes: int | None, seconds: float | None
) -> list[Verdict]:
    board, moves = Board(record.sfen), list(map(format_move, record.moves))
    solver = Solver(_SOLVER_BYTES)
    seen: list[tuple[Color, Analysis, float, tuple[str, ...]]] = []
    for ply in range(len(moves) + 1):
        progress("analysing the game", ply, len(moves) + 1)
        analysis = engine.analyze(board, nodes=nodes, seconds=seconds)
        strays = ply < len(moves) and (analysis.mate or 0) > 0 and moves[ply] != analysis.best_move
        mate = _missed_mate(solver, board, moves[ply]) if strays else ()
        seen.append((board.turn, analysis, _win_rate(board, analysis), mate))
        if ply < len(moves):
            board.push(moves[ply])
    verdicts = []
    for ply, ((side, before, best, mate), (_, _, reply, _)) in enumerate(pairwise(seen)):
        # The engine's own move is no mistake, even if it sees more once the move is made.
        is_best = moves[ply] == before.best_move
        loss = 0.0 if is_best else max(0.0, best - (1 - reply))
        least_mark = "missed mate" if mate else None
        mark = next((name for name, least in _MARKS.items() if loss >= least), least_mark)
        line = ("win",) if before.best_move == "win" else mate or before.candidates[0].line
        black = reply if side == "white" else 1 - reply
        number = record.number_offset + ply + 1
        verdicts.append(
            Verdict(number, side, moves[ply], black, loss, mark, line, is_best, len(mate) or None)
        )
    return verdicts


@dataclass
class PlayerSummary:
    name: str
    games: int
    moves: int
    agreement: float  # the share of its moves that were the engine's choice
    mean_loss: float
    inaccuracies: int
    mistakes: int
    blunders: int
    missed_mates: int


def summaries(games: Iterable[tuple[Sequence[str], Sequence[Verdict]]]) -> list[PlayerSummary]:
    """From each game's two names and verdicts. Players are told apart by name alone."""
    played: dict[str, list[list[Verdict]]] = {}
    for names, verdicts in games:
        for side, name in zip(COLORS, names, strict=True):
            if own := [verdict for verdict in verdicts if verdict.side == side]:
                played.setdefault(name, []).append(own)
    result = []
    for name, own_games in played.items():
        moves = [verdict for own in own_games for verdict in own]
        marks = Counter(verdict.mark for verdict in moves)
        result.append(
            PlayerSummary(
                name,
                games=len(own_games),
                moves=len(moves),
                agreement=fmean(verdict.is_best for verdict in moves),
                mean_loss=fmean(verdict.loss for verdict in moves),
                inaccuracies=marks["inaccuracy"],
                mistakes=marks["mistake"],
                blunders=marks["blunder"],
                missed_mates=sum(verdict.missed_mate is not None for verdict in moves),
            )
        )
    return result
