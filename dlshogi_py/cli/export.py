from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output


@flags.command("export", "runs/first/last.pt -o tuned.onnx")
@click.argument("checkpoint", type=flags.PATH)
@click.option(
    "-o",
    "--output",
    "target",
    type=flags.PATH,
    required=True,
    help="An ONNX file, or an .npz for dlshogi's trainer.",
)
@click.option("--network", help="The network's name, where the file does not give all of it.")
@click.option("--fixed-batch", type=int, help="Default: a variable batch.")
@click.option("--averaged", is_flag=True, help="Take the averaged weights of a .pth or .ckpt.")
@flags.as_json
def command(checkpoint: Path, target: Path, as_json: bool, **options: Any) -> None:
    """Write a checkpoint, or dlshogi's .pth, .npz or .ckpt, as an ONNX model."""
    from dlshogi_py import export

    output.show(export(checkpoint, target, notify=output.note, **options), as_json)
