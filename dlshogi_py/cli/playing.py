"""The commands that run the engine itself."""

import time
from pathlib import Path
from typing import Any

import click

import dlshogi_py as api
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Result
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.rules.notation import START_SFEN
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import reporting

_OPTIONS = "\b\nUSI options:" + "".join(f"\n  {x.name:<24} {x.help}" for x in OPTIONS)
_EXAMPLE = flags.example("usi", "--model model.onnx --options tournament.ini")


@click.command(epilog=f"{_OPTIONS}\n\n{_EXAMPLE}")
@flags.engine
def usi(**engine: Any) -> None:
    """Run as a USI engine. The flags set the defaults that a GUI starts from."""
    from dlshogi_py.engine.options.values import Options
    from dlshogi_py.engine.usi.main import serve

    # A GUI shows nothing of an engine that dies, so a preset's faults wait for `isready`.
    notes: list[str] = []
    with reporting(notify=notes.append):
        try:
            values = flags.engine_options(engine)
        except UserError as error:
            values = flags.engine_options(engine | {"preset": None})
            notes.append(f"error: {error}")
    serve(Options(values), notes)


@flags.command("launcher", "--model model.onnx -o my-engine")
@flags.model
@click.option("--options", type=flags.PATH, help="A file of NAME=VALUE lines.")
@flags.output("The script.")
def launcher(model: Path | None, options: Path | None, output: Path) -> Result:
    """Write a script to register in a GUI."""
    from dlshogi_py.engine.options.values import read_option_file
    from dlshogi_py.engine.tools.launcher import write_launcher
    from dlshogi_py.inference.loading.load import is_checkpoint
    from dlshogi_py.onnx_model.model import load_model

    if model is not None and not is_checkpoint(model):
        load_model(model)
    if options is not None:
        list(read_option_file(options))  # a mistake is easier to see here than there
    return {"launcher": str(write_launcher(output, model, options))}


@flags.command("bench", "--precision int8 --threads 2")
@click.option("--nodes", type=flags.NODES, metavar="N", default=5000, help="For each position.")
@flags.engine
def bench(nodes: int, **engine: Any) -> Result:
    """Measure the search's speed, and print its signature."""
    from dlshogi_py.engine.tools.bench import bench

    with api.Engine(options=flags.engine_options(engine)) as searcher:
        return bench(searcher, nodes)


@flags.command("perft", "5")
@click.argument("depth", type=click.IntRange(0, 10))
@click.option("--sfen", default=START_SFEN, show_default="the start position")
def perft(depth: int, sfen: str) -> Result:
    """Count the sequences of DEPTH legal moves."""
    from dlshogi_py.rules.board import game_of
    from dlshogi_py.rules.perft import perft

    game, started = game_of(api.Board.from_usi(sfen)), time.perf_counter()
    nodes = perft(game, depth)
    seconds = time.perf_counter() - started
    return {"depth": depth, "nodes": nodes, "seconds": seconds, "nps": nodes / max(seconds, 1e-9)}
