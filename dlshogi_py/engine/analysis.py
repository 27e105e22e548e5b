"""A search's findings, in the form that users and programs see."""

from dataclasses import dataclass

from dlshogi_py.engine.mate_lines import MateLines
from dlshogi_py.engine.mates import Mate
from dlshogi_py.engine.search.report import best_line, root_moves, statistics
from dlshogi_py.engine.search.results import RootMove
from dlshogi_py.engine.search.search import Search
from dlshogi_py.rules.notation import format_move

ALL_MOVES = 1024  # a count of candidates that no position reaches


@dataclass(frozen=True)
class Candidate:
    """One move. Win rates and mates are for the side that makes it."""

    move: str
    visits: int
    prior: float
    win_rate: float | None  # None if the search has not tried it
    mate: int | None  # plies to a proven mate, this move included; negative if it is mated
    line: tuple[str, ...]  # begins with `move`


@dataclass(frozen=True)
class Analysis:
    sfen: str
    best_move: str  # a USI move; "win" to declare; "resign" if there is no legal move
    win_rate: float | None
    mate: int | None
    candidates: tuple[Candidate, ...]  # best first
    nodes: int  # new playouts
    evaluations: int  # positions that went to the network
    seconds: float
    nps: int
    depth: int  # of the deepest playout
    hashfull: int  # thousandths of the tree's memory


def _candidate(search: Search, found: RootMove, lines: MateLines) -> Candidate:
    mate, moves = None, tuple(best_line(search, found.move))
    if found.proven is not None and found.proven.by == "mate":
        mate = found.proven.plies if found.proven.result == "win" else -found.proven.plies
        moves = lines.completed(search.game, moves, found.proven.plies)
    line = tuple(map(format_move, moves))
    return Candidate(line[0], found.visits, found.prior, found.win_rate, mate, line)


def _led_by_mate(
    search: Search, mate: Mate, others: list[Candidate], lines: MateLines
) -> list[Candidate]:
    """A proof outranks visits, unless the tree has a quicker one."""
    if others and 0 < (others[0].mate or 0) < mate.plies:
        return others
    line = tuple(map(format_move, lines.completed(search.game, mate.line, mate.plies)))
    known = [(m.visits, m.prior) for m in root_moves(search) if m.move == mate.line[0]]
    visits, prior = known[0] if known else (0, 0.0)  # the tree omits some non-promotions
    mating = Candidate(line[0], visits, prior, 1.0, mate.plies, line)
    return [mating, *(other for other in others if other.move != mating.move)]


def read_analysis(
    search: Search, sfen: str, mate: Mate | None, count: int, seconds: float, lines: MateLines
) -> Analysis:
    """The best `count` moves so far. It has none until the network has seen the root."""
    lines.renew_allowance()
    candidates = [_candidate(search, found, lines) for found in root_moves(search, count)]
    if mate is not None:
        candidates = _led_by_mate(search, mate, candidates, lines)[:count]
    best = candidates[0] if candidates else None
    counts = statistics(search)
    return Analysis(
        sfen=sfen,
        best_move="resign" if best is None else best.move,
        win_rate=counts.win_rate if best is None or best.win_rate is None else best.win_rate,
        mate=None if best is None else best.mate,
        candidates=tuple(candidates),
        nodes=counts.playouts,
        evaluations=counts.evaluations,
        seconds=seconds,
        nps=round(counts.playouts / max(seconds, 1e-3)),
        depth=counts.depth,
        hashfull=counts.hashfull,
    )
