"""Decides a move: declaration, book, or a search; then its best move, a varied one or resigning."""

import dataclasses
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlshogi_py.engine.analysis import ALL_MOVES, Analysis, Candidate
from dlshogi_py.engine.book.lookup import choose_book_move
from dlshogi_py.engine.levels import choose_at_level, level_of, weakened
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import LoadedEngine
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.stopper import Stopper
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import format_move, lacks_pieces, parse_move
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.notes import notify


@dataclass(frozen=True)
class Decision:
    move: str  # a USI move, "win" or "resign"
    ponder: str | None = None
    analysis: Analysis | None = None  # its first candidate is `move`, unless that is "resign"
    note: str | None = None  # why, when the move is not the search's choice


def decide(
    loaded: LoadedEngine,
    board: Board,
    control: Control,
    watch: Callable[[RunningSearch], None] | None = None,
    rng: random.Random | None = None,
) -> Decision:
    """Returns when it has an answer, even if `control` says that the answer must be held."""
    rng = rng or random.Random()
    options, legal = loaded.options, board.legal_moves()
    if not legal:
        return Decision("resign", note="there is no legal move")
    allowed = [move for move in control.moves if move in legal]
    if illegal := [move for move in control.moves if move not in legal]:
        rest = "the others" if allowed else "every move"
        notify(f"error: searchmoves: {quoted(' '.join(illegal))} is not legal; searching {rest}")
    legal = allowed or legal
    if not allowed and board.declaration(options.text("EnteringKingRule")) == "win":
        return Decision("win", note="declaring a win")
    if loaded.book is not None and not control.infinite and not allowed:
        try:
            entry = choose_book_move(loaded.book, board, options, rng)
            if entry is not None:
                return Decision(entry.move, entry.reply, note=f"book move {entry.move}")
        except UserError as error:
            notify(f"error: {error}; searching instead")

    nodes = control.nodes or (0 if control.infinite else node_limit(options))
    if control.depth:  # its limit on nodes is only a guard
        nodes = min(nodes, node_limit(options) or nodes)
    if level := None if control.infinite else level_of(options):
        nodes = min(nodes or level.playouts, level.playouts)
        options = weakened(options, level)
        loaded = dataclasses.replace(loaded, options=options)
    root_moves = tuple(map(parse_move, allowed))
    with RunningSearch(loaded, board, nodes, control.changed.set, root_moves) as running:
        try:
            Stopper(loaded, board, control, running, forced=len(legal) == 1).wait(watch)
        except UserError as error:
            if not running.analysis(1).candidates:
                raise
            notify(f"error: {error}; playing the best move so far")
    varied = not control.infinite and board.move_number <= options.number("Random_Ply")
    analysis = running.analysis(ALL_MOVES if varied or level else options.number("MultiPV"))
    if not analysis.candidates:
        fair = game_of(board).without_fouls(list(map(parse_move, legal)))
        move = format_move(fair[0]) if fair else legal[0]
        return Decision(move, note="the network did not answer in time; playing any move")
    chosen = analysis.candidates[0]
    handicap = lacks_pieces(game_of(board).setup())
    if not control.infinite and should_resign(chosen, options, handicap=handicap):
        shown = analysis.candidates[: options.number("MultiPV")]
        analysis = dataclasses.replace(analysis, candidates=shown)
        return Decision("resign", analysis=analysis, note="the win rate is below Resign_Threshold")
    if level:
        chosen = choose_at_level(analysis.candidates, level, options, rng)
    elif varied:
        chosen = vary(analysis.candidates, board.move_number, options, rng)
    if level or varied:
        shown = (chosen, *(other for other in analysis.candidates if other is not chosen))
        analysis = dataclasses.replace(
            analysis, best_move=chosen.move, candidates=shown[: options.number("MultiPV")]
        )
    return Decision(chosen.move, chosen.line[1] if len(chosen.line) > 1 else None, analysis)


def node_limit(options: Options) -> int:
    """Playouts a move; 0 is no limit."""
    limits = (options.number(name) for name in ("Const_Playout", "NodesLimit"))
    return min((limit for limit in limits if limit), default=0)


_VISITS_TO_RESIGN = 16  # with fewer, the win rate is little more than the network's guess


def should_resign(best: Candidate, options: Options, *, handicap: bool = False) -> bool:
    threshold = options.number("Resign_Threshold") / 1000
    if best.win_rate is None or best.win_rate >= threshold:
        return False
    if handicap:  # the side without the pieces is behind from the start, so it plays on
        return best.mate is not None
    # Exactly 0 with no mate means that the search judges a repetition lost. The game may go on.
    return best.mate is not None or (best.win_rate > 0 and best.visits >= _VISITS_TO_RESIGN)


def vary(
    candidates: Sequence[Candidate], move_number: int, options: Options, rng: random.Random
) -> Candidate:
    """dlshogi's random opening: by visits^(1/t), among moves nearly as good as the best."""
    best = candidates[0]
    if move_number > options.number("Random_Ply") or best.win_rate in (None, 0, 1):
        return best

    def falling(name: str) -> float:
        drop = options.number(f"{name}_Drop") * ((move_number - 1) // 2)
        return (options.number(name) - drop) / 1000

    temperature = max(falling("Random_Temperature"), 0.1)
    floor = (best.win_rate or 0) - max(falling("Random_Cutoff"), 0)
    near = [c for c in candidates if c.win_rate and c.win_rate >= floor and c.visits]
    weights = [(c.visits / best.visits) ** (1 / temperature) for c in near]
    return rng.choices(near, weights)[0]
