import dataclasses
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dlshogi_py.cli import flags
from dlshogi_py.cli.models import summary
from dlshogi_py.cli.output import Shown, say

if TYPE_CHECKING:
    from dlshogi_py.engine.player import Decision
    from dlshogi_py.rules.board import Board

_BOARD_EVERY = 20  # moves, where the screen cannot be redrawn


@flags.command("demo", "--byoyomi 500")
@click.option("--byoyomi", type=click.IntRange(10, 60_000), default=300, help="Ms for each move.")
@click.option("--max-moves", type=click.IntRange(1, 1000), default=256, help="Then it is a draw.")
def demo(byoyomi: int, max_moves: int) -> Shown:
    """Calibrate the bundled network, build it, and watch it play itself in INT8."""
    from dlshogi_py import Board, calibrate
    from dlshogi_py.engine.limits import Clock, Control
    from dlshogi_py.engine.options.values import Options
    from dlshogi_py.engine.resources import Resources
    from dlshogi_py.engine.selfgame import play_out

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "bundled.int8.onnx")
        say("1. Calibrating the bundled network")
        record = calibrate(None, model)
        say(f"{summary(record)}\n\n2. Building it")
        options = Options({"DNN_Model": model, "Draw_Ply": max_moves, "Random_Ply": 8})
        with closing(Resources()) as resources:
            info = resources.loaded(options).evaluator.info
            say(f"{info}\n\n3. Playing")
            board, rates, clock = Board(), [], Clock(byoyomi=byoyomi / 1000)
            for decision in play_out(resources, options, board, lambda: Control(clock=clock)):
                rates += [] if decision.analysis is None else [decision.analysis.nps]
                _draw(board, decision, redraw=len(rates) > 1)
    ending, nps = _ending(board, decision.move, max_moves), round(statistics.median(rates))
    result = {"moves": board.moves, "ending": ending, "nps": nps, "errors": record["errors"]}
    text = f"\n{ending} after {len(board.moves)} moves; median {nps:,} nps in {info.precision}"
    return Shown(result | dataclasses.asdict(info), text)


def _draw(board: "Board", decision: "Decision", redraw: bool) -> None:
    found = decision.analysis
    line = f"{decision.move:<6}"
    if found is not None:
        line += (
            f"  win rate {found.win_rate or 0:>4.0%}  {found.nodes:>6,} nodes  {found.nps:>6,} nps"
        )
    if sys.stdout.isatty():
        text = f"{board}\n{line}"
        up = text.count("\n") + 1
        say((f"\x1b[{up}F\x1b[J" if redraw else "") + text)
        return
    last = decision.move in ("resign", "win")
    say(f"{len(board.moves) + last:>3}. {line}")
    if len(board.moves) % _BOARD_EVERY == 0 or last or not board.legal_moves():
        say(f"\n{board}\n")


def _ending(board: "Board", last_word: str, max_moves: int) -> str:
    outcome = board.outcome(max_moves=max_moves)
    if outcome is None:
        return f"{board.turn.title()} {'declares a win' if last_word == 'win' else 'resigns'}"
    result = "A draw" if outcome.winner is None else f"{outcome.winner.title()} wins"
    return f"{result} by {outcome.reason.replace('_', ' ')}"
