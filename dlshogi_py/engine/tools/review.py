"""`analyze RECORD`: a game move by move, with its mistakes marked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import refuse
from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.mate_problems import solve_problem
from dlshogi_py.rules.board import COLORS, Board, Color, game_of
from dlshogi_py.rules.dfpn import MAX_PLIES, Solver
from dlshogi_py.rules.game import Game
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import ignore, progress, reporting

# The least loss of win rate that earns each mark. A network's taste alone can put 11 points
# between two sound moves, as between a static and a ranging rook, and no search removes that.
_MARKS = {"blunder": 0.2, "mistake": 0.16, "inaccuracy": 0.12}
# A second look is so many times as long as a first: the most, unless all of them together would
# be over `_SECOND_LOOKS_IN_ALL` times all the first looks.
_LEAST_LONGER, _MOST_LONGER, _SECOND_LOOKS_IN_ALL = 2, 6, 1.6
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
    # A proved mate's plies from the winner's move, this one or the next. White's are negative.
    black_mate: int | None = None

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


class _Look(NamedTuple):
    """What a search made of a position, for the side to move."""

    win_rate: float
    mate: int | None  # in plies; 0 or less if it is mated
    line: tuple[str, ...]


def _look(engine: Engine, board: Board, nodes: int | None, seconds: float | None) -> _Look:
    with reporting(progress=ignore):  # the review's own progress says more
        found = engine.analyze(board, nodes=nodes, seconds=seconds)
    searched = found.candidates and found.best_move != "win"
    line = found.candidates[0].line if searched else (found.best_move,)
    if outcome := board.outcome():
        win_rate = 0.5 if outcome.winner is None else float(outcome.winner == board.turn)
        return _Look(win_rate, 0 if outcome.reason == "checkmate" else None, line)
    return _Look(0.5 if found.win_rate is None else found.win_rate, found.mate, line)


def _after(board: Board, move: str) -> Board:
    after = board.copy()
    after.push(move)
    return after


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
    if _may_keep_a_mate(solver, _after(board, move)):
        return ()
    solution = solve_problem(
        solver, game_of(board), lambda nodes: nodes < _SOLVER_NODES, composed=False
    )
    return tuple(map(format_move, solution.line))


def _loss(move: str, before: _Look, after: _Look) -> float:
    # The engine's own move is no mistake, even if it sees more once the move is made.
    return 0.0 if move == before.line[0] else max(0.0, before.win_rate - (1 - after.win_rate))


def _second_looks(
    engine: Engine, board: Board, move: str, first: _Look, nodes: int | None, seconds: float | None
) -> tuple[_Look, _Look]:
    """Before and after `move`, by equal searches of what follows the best move and this one."""
    if first.line != ("win",) and (first.mate or 0) <= 0:  # otherwise its worth is proved
        best = first.line[0]
        reply = _look(engine, _after(board, best), nodes, seconds)
        rest = () if reply.line[0] in ("win", "resign") else reply.line
        first = _Look(1 - reply.win_rate, None, (best, *rest))
    return first, _look(engine, _after(board, move), nodes, seconds)


def _black_mate(side: Color, after: _Look) -> int | None:
    if after.mate is None:
        return None
    plies = -after.mate if after.mate > 0 else 1 - after.mate
    return plies if side == "black" else -plies


def review(
    engine: Engine, record: Record, nodes: int | None, seconds: float | None
) -> list[Verdict]:
    """A first look at every position, and a second at each move that would be marked."""
    moves = list(map(format_move, record.moves))
    board, looks = Board(record.sfen), []
    for ply in range(len(moves) + 1):
        progress("analysing the game", ply, len(moves) + 1)
        looks.append(_look(engine, board, nodes, seconds))
        if ply < len(moves):
            board.push(moves[ply])

    least = min(_MARKS.values())
    suspects = sum(loss >= least for loss in map(_loss, moves, looks, looks[1:]))
    longer = _SECOND_LOOKS_IN_ALL * len(looks) / (2 * max(suspects, 1))
    longer = min(max(longer, _LEAST_LONGER), _MOST_LONGER)
    limits = (nodes and min(round(longer * nodes), MAX_NODES), seconds and longer * seconds)
    board, solver, verdicts = Board(record.sfen), Solver(_SOLVER_BYTES), []
    for ply, move in enumerate(moves):
        progress("checking the marks", ply, len(moves))
        before, after = looks[ply : ply + 2]
        is_best = move == before.line[0]
        mate = _missed_mate(solver, board, move) if (before.mate or 0) > 0 and not is_best else ()
        if _loss(move, before, after) >= least:
            before, after = _second_looks(engine, board, move, before, *limits)
            looks[ply + 1] = after
        loss, least_mark = _loss(move, before, after), "missed mate" if mate else None
        verdicts.append(
            Verdict(
                number=record.number_offset + ply + 1,
                side=board.turn,
                move=move,
                black_win_rate=after.win_rate if board.turn == "white" else 1 - after.win_rate,
                loss=loss,
                mark=next((name for name in _MARKS if loss >= _MARKS[name]), least_mark),
                best_line=mate or before.line,
                is_best=is_best,
                missed_mate=len(mate) or None,
                black_mate=_black_mate(board.turn, after),
            )
        )
        board.push(move)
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
