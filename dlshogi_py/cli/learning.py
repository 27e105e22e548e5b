"""The commands that make training data, and learn from it."""

import os
from pathlib import Path
from typing import Any, get_args

import click

import dlshogi_py as api
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Result, Shown, listing
from dlshogi_py.training.settings import Optimizer, Precision
from dlshogi_py.util.notes import notify

_teacher = flags.group(
    flags.model,
    flags.backend,
    flags.precision,
    click.option(
        "--option", "options", multiple=True, metavar="NAME=VALUE", help="A search's USI option."
    ),
    flags.one_engine("A USI engine that searches instead: cmd=PATH option.NAME=VALUE ..."),
    click.option("--multipv", type=int, help="That engine's lines to make a soft target of."),
    click.option(
        "--threads", type=int, metavar="N", help="CPU cores; of each worker with --engine or --ray."
    ),
    click.option("--workers", type=int, metavar="N", help="Default: as many as fit."),
    flags.ray,
)


@flags.command("train", "--data games.hcpe3 --network resnet4x64 --samples 100000 -o runs/first")
@click.argument("recipe", type=flags.PATH, required=False)
@click.option("--data", type=flags.PATH, multiple=True, help="Anything that convert reads.")
@click.option("--test-data", type=flags.PATH, multiple=True, help="Measured at each checkpoint.")
@click.option("--network", help="For example resnet10x192_relu or exp___i20x256.")
@click.option(
    "--init", type=flags.PATH, help="Weights to start from: a run, .pth, .npz, .ckpt or `bundled`."
)
@click.option("--samples", type=int, help="Positions to learn from. Default: one pass.")
@click.option("--teacher", type=flags.WEIGHTS, help="A model whose answers are the targets.")
@click.option("--teacher-weight", type=float, help="Its share of them. Default: 0.95.")
@click.option("--test-interval", type=int, metavar="SAMPLES", help="Default: at each checkpoint.")
@click.option("--warm-up", type=float, metavar="SHARE", help="Of the run. Default: 0.03.")
@click.option("--batch-size", type=int)
@click.option("--optimizer", type=click.Choice(get_args(Optimizer)))
@click.option("--learning-rate", type=float)
@click.option("--average", type=int, metavar="STEPS", help="End with weights averaged this long.")
@click.option("--qat/--no-qat", default=None, help="Fine-tune --init for INT8.")
@click.option("--seed", type=int)
@click.option("--device", help="auto, cpu, cuda, cuda:1, mps or xla.")
@click.option("--precision", type=click.Choice(get_args(Precision)), help="Default: auto.")
@click.option("--micro-batches", type=int, help="Parts that a batch goes through the device in.")
@click.option(
    "--shard", type=int, metavar="RANKS", help="Under torchrun, ranks that share a replica."
)
@click.option("--compile/--no-compile", default=None, help="Use torch.compile.")
@click.option("--cuda-graph/--no-cuda-graph", default=None, help="On one GPU. Default: on.")
@flags.assignments
@flags.output("The run's folder.")
def train(output: Path, **settings: Any) -> Shown | None:
    """Train a network into last.pt. Flags override the RECIPE; the same command resumes a run."""
    result = api.train(output, **flags.given(settings))
    if os.environ.get("RANK", "0") != "0" and result["ranks"] > 1:
        return None
    if result["resumed_from"] == result["samples"]:
        notify(
            f"this run had finished; a larger --samples trains it further, "
            f"and --init {output} starts another from its weights"
        )
    return Shown(result, listing(result | {"score_scales": None}))


@flags.command("selfplay", "--games 1000 --nodes 64 -o runs/games")
@click.argument("recipe", type=flags.PATH, required=False)
@click.option("--games", type=int, help="In all, with those that the folder has.")
@click.option("--nodes", type=int, help="The most playouts a move; --set early_stop=0 uses all.")
@click.option("--root", metavar="puct|gumbel", help="The rule at the root. Default: puct.")
@click.option("--fast-nodes", type=int, help="Playouts for most moves, which are then no targets.")
@click.option("--openings", type=flags.PATH, help="USI or SFEN lines, an hcp file, or records.")
@click.option("--random-moves", type=int, help="At the start. Default: 8, or 0 with --openings.")
@click.option("--resign", type=float, metavar="WIN_RATE", help="Default: 0.02; 0 never resigns.")
@click.option("--max-moves", type=int, help="Then it is a draw. Default: 320.")
@click.option("--opponent", metavar="SPEC", help="A USI engine that plays the network.")
@click.option("--opponent-targets", is_flag=True, default=None, help="Learn its moves too.")
@click.option("--shard-games", type=int, help="Games in a file. Default: 100.")
@click.option("--seed", type=int)
@_teacher
@flags.assignments
@flags.output("The run's folder.")
def selfplay(options: tuple[str, ...], output: Path, **settings: Any) -> Shown:
    """Play games for training, into hcpe3 files. The same command goes on after a stop."""
    result = api.self_play(output, options=" ".join(options) or None, **settings)
    return Shown(result, listing(result | {"runs": "; ".join(result["runs"])}))


@flags.command("relabel", "games.hcpe3 --model teacher.onnx -o relabelled.hcpe3")
@click.argument("inputs", type=flags.PATH, nargs=-1, required=True)
@click.option("--nodes", type=int, help="Search each position. Default: the network's raw answers.")
@click.option("--policy-weight", type=float, help="The new policy's share, 0 to 1. Default: 1.")
@click.option("--value-weight", type=float, help="The new win rate's share. Default: 1.")
@click.option("--score-scale", type=float, help="Of the old scores, for mixing. Default: 756.")
@click.option("--candidates", type=int, help="The most moves of a new policy. Default: 32.")
@_teacher
@flags.output("The .hcpe3 file.")
def relabel(
    inputs: tuple[Path, ...], options: tuple[str, ...], output: Path, **settings: Any
) -> Result:
    """Give the positions of INPUTS new policy and value labels, from a network or an engine.

    The same command goes on after a stop.
    """
    return api.relabel(inputs, output, options=" ".join(options) or None, **settings)


@flags.command("loop", "training/loop-laptop.toml -o runs/loop")
@click.argument("recipe", type=flags.PATH)
@click.option("--generations", type=int, help="In all, with those that the folder has.")
@click.option("--seed", type=int)
@flags.ray
@flags.assignments
@flags.output("The run's folder.")
def loop(recipe: Path, output: Path, **settings: Any) -> Result:
    """Learn by self-play: play, train, export, calibrate, gate; again. It resumes at any stage."""
    from dlshogi_py.training.loop.run import loop

    return loop(recipe, output, **settings)


@flags.command("book", "--positions 2000 --nodes 1000 -o book.db")
@click.argument("games", nargs=-1, type=flags.PATH)
@click.option("--positions", type=int, required=True, help="In the book, when it is done.")
@click.option("--nodes", type=flags.NODES, metavar="N", required=True, help="For each position.")
@click.option("--plies", type=click.IntRange(0, 1000), default=24, help="Of each of GAMES.")
@click.option("--max-moves", type=click.IntRange(1, 9999), default=80, help="Its last move number.")
@click.option("--mix", is_flag=True, help="Extend a book that another model or search has grown.")
@flags.engine
@flags.output("The .db file.")
def book(
    games: tuple[Path, ...],
    positions: int,
    nodes: int,
    plies: int,
    max_moves: int,
    mix: bool,
    output: Path,
    **engine: Any,
) -> Result:
    """Grow an opening book by search, from the start position or from the openings of GAMES.

    If the book exists, it is extended. So the same command goes on after a stop.
    """
    from dlshogi_py.engine.options.values import Options
    from dlshogi_py.generate.book.grow import grow_book

    options = Options(flags.engine_options(engine))
    return grow_book(output, positions, nodes, options, games, plies, max_moves, mix)
