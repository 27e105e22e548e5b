import os
from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.training.settings import OPTIMIZERS, PRECISIONS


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
@click.option("--optimizer", type=click.Choice(OPTIMIZERS))
@click.option("--learning-rate", type=float)
@click.option("--average", type=int, metavar="STEPS", help="End with weights averaged this long.")
@click.option("--qat/--no-qat", default=None, help="Fine-tune --init for INT8.")
@click.option("--seed", type=int)
@click.option("--device", help="auto, cpu, cuda, cuda:1, mps or xla.")
@click.option("--precision", type=click.Choice(PRECISIONS), help="Default: auto.")
@click.option("--micro-batches", type=int, help="Parts that a batch goes through the device in.")
@click.option(
    "--shard", type=int, metavar="RANKS", help="Under torchrun, ranks that share a replica."
)
@click.option("--compile/--no-compile", default=None, help="Use torch.compile.")
@click.option("--cuda-graph/--no-cuda-graph", default=None, help="On one GPU. Default: on.")
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="The run's folder.")
@flags.as_json
def command(recipe: Path | None, folder: Path, as_json: bool, **given: Any) -> None:
    """Train a network into last.pt. Flags override the RECIPE; the same command resumes a run."""
    from dlshogi_py import train

    settings = {name: value for name, value in given.items() if value != ()}
    with output.progress_bar() as progress:
        result = train(folder, recipe=recipe, progress=progress, notify=output.note, **settings)
    if os.environ.get("RANK", "0") == "0" or result["ranks"] == 1:
        if result["resumed_from"] == result["samples"]:
            output.note(
                f"this run had finished; a larger --samples trains it further, "
                f"and --init {folder} starts another from its weights"
            )
        output.show(result if as_json else result | {"score_scales": None}, as_json)
