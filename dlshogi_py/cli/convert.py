from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output


@flags.command(
    "convert", "games/ more.zip --min-rating 3000 -o train.hcpe3 --test-output test.hcpe"
)
@click.argument("inputs", type=flags.PATH, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "target",
    type=flags.PATH,
    required=True,
    help=".hcpe, .hcpe3, .psv, .bin, .usi, .csa, .kif or .kifu.",
)
@click.option("--test-output", type=flags.PATH, help="A file for games that are kept apart.")
@click.option("--test-share", type=float, help="Their share of the games. Default: 0.05.")
@click.option("--seed", type=int, help="Chooses them.")
@click.option("--min-rating", type=float, help="Of both players; unrated games are left out.")
@click.option("--min-moves", type=int)
@click.option("--max-moves", type=int)
@click.option("--endings", help="Those to keep, such as resignation,checkmate,declaration.")
@click.option("--even-only", is_flag=True, help="Leave out games without all 40 pieces.")
@click.option(
    "--duplicates",
    metavar="auto|drop|keep",
    help="Default: auto, which drops repeated records and keeps repeats in training files.",
)
@click.option("--unfinished-as-draws", is_flag=True, help="Else training files leave them out.")
@flags.as_json
def command(inputs: tuple[Path, ...], target: Path, as_json: bool, **settings: Any) -> None:
    """Convert KIF, KI2, BOD, CSA, JKF, USI, hcpe, hcpe3 and PackedSfenValue.

    The inputs are files, folders or archives.
    """
    from dlshogi_py import convert

    with output.progress_bar() as progress:
        result = convert(inputs, target, progress=progress, notify=output.note, **settings)
    output.show(result if as_json else result | {"skipped_examples": None}, as_json)
