"""Decides a move: declaration, book, or a search within its limits."""

import dataclasses
import random
from collections.abc import Callable
from dataclasses import dataclass

from dlshogi_py.engine.analysis import ALL_MOVES, Analysis
from dlshogi_py.engine.book.lookup import choose_book_move
from dlshogi_py.engine.choice import should_resign, vary
from dlshogi_py.engine.levels import choose_at_level, level_of, weakened
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options import Options
from dlshogi_py.engine.resources import LoadedEngine
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.stopper import Stopper
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import format_move, lacks_pieces, parse_move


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
        loaded.notify(
            f"error: searchmoves: {quoted(' '.join(illegal))} is not legal; searching {rest}"
        )
    legal = allowed or legal
    if not allowed and board.declaration(options.text("EnteringKingRule")) == "win":
        return Decision("win", note="declaring a win")
    if loaded.book is not None and not control.infinite and not allowed:
        try:
            entry = choose_book_move(loaded.book, board, options, rng)
            if entry is not None:
                return Decision(entry.move, entry.reply, note=f"book move {entry.move}")
        except UserError as error:
            loaded.notify(f"error: {error}; searching instead")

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
            loaded.notify(f"error: {error}; playing the best move so far")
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
