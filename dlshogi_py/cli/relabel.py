from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.errors import UserError


@flags.command("relabel", "games.hcpe3 --model teacher.onnx -o relabelled.hcpe3")
@click.argument("inputs", type=flags.PATH, nargs=-1, required=True)
@flags.model
@click.option("--nodes", type=int, help="Search each position. Default: the network's raw answers.")
@click.option(
    "--engine",
    multiple=True,
    metavar="SPEC",
    help="A USI engine that labels instead: cmd=PATH option.NAME=VALUE ...",
)
@click.option("--multipv", type=int, help="That engine's lines to make a soft target of.")
@click.option("--policy-weight", type=float, help="The new policy's share, 0 to 1. Default: 1.")
@click.option("--value-weight", type=float, help="The new win rate's share. Default: 1.")
@click.option("--score-scale", type=float, help="Of the old scores, for mixing. Default: 756.")
@click.option("--candidates", type=int, help="The most moves of a new policy. Default: 32.")
@flags.backend
@flags.precision
@click.option(
    "--option", "pairs", multiple=True, metavar="NAME=VALUE", help="A search's USI option."
)
@click.option(
    "--threads", type=int, metavar="N", help="CPU cores; of each worker with --engine or --ray."
)
@click.option("--workers", type=int, metavar="N", help="Default: as many as fit.")
@click.option("--ray", metavar="ADDRESS", help="Label on a Ray cluster: HOST:PORT, or auto.")
@click.option("-o", "--output", "path", type=flags.PATH, required=True, help="The .hcpe3 file.")
@flags.as_json
def command(
    inputs: tuple[Path, ...], pairs: tuple[str, ...], path: Path, as_json: bool, **given: Any
) -> None:
    """Give the positions of INPUTS new policy and value labels, from a network or an engine.

    The same command goes on after a stop.
    """
    from dlshogi_py import relabel

    given["options"] = " ".join(pairs) or None
    if len(specs := given["engine"]) > 1:
        raise UserError("relabel takes --engine once")
    given["engine"] = specs[0] if specs else None
    with output.progress_bar() as progress:
        result = relabel(inputs, path, progress=progress, notify=output.note, **given)
    output.show(result, as_json)
