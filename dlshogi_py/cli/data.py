"""The commands that look after games and training files."""

from pathlib import Path
from typing import Any

import click

import dlshogi_py as api
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Shown, listing

_SCALES_SHOWN = 5


@flags.command(
    "convert", "games/ more.zip --min-rating 3000 -o train.hcpe3 --test-output test.hcpe"
)
@click.argument("inputs", type=flags.PATH, nargs=-1, required=True)
@flags.output(".hcpe, .hcpe3, .hcp, .psv, .bin, .usi, .csa, .kif or .kifu.")
@click.option("--test-output", type=flags.PATH, help="A file for games that are kept apart.")
@click.option("--test-share", type=float, help="Their share of the games. Default: 0.05.")
@click.option("--seed", type=int, help="Chooses them, and those of --shuffle and --sample.")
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
@click.option("--from-move", type=int, metavar="N", help="Positions from that move number on.")
@click.option("--to-move", type=int, metavar="N", help="Positions up to that move number.")
@click.option("--max-score", type=int, metavar="N", help="Positions scored from -N to N.")
@click.option("--unique", is_flag=True, help="Merge equal positions, and average their labels.")
@click.option("--shuffle", is_flag=True, help="Write the positions in a random order.")
@click.option("--sample", type=int, metavar="N", help="Draw that many positions.")
@click.option("--split", type=int, metavar="N", help="Write N files, such as NAME-001-of-004.hcpe.")
def convert(inputs: tuple[Path, ...], output: Path, **settings: Any) -> Shown:
    """Convert, filter, merge, shuffle and split games and training files.

    The inputs are files, folders or archives of KIF, KI2, BOD, CSA, JKF, USI, hcp, hcpe, hcpe3,
    dlshogi's cache, PackedSfenValue or .pack.
    """
    result = api.convert(inputs, output, **settings)
    shown = result | {"skipped_examples": None, "outputs": None}
    if names := result.get("outputs"):
        shown["output"] = " to ".join(dict.fromkeys((names[0], names[-1])))
    if "positions" in result:
        scales = _scales_text(result["score_scales"]) or None
        shown |= {"moves": None, "test_moves": None, "score_scales": scales}
    return Shown(result, listing(shown))


def _scales_text(scales: dict[str, float]) -> str:
    shown = [f"{scale:.0f} in {name}" for name, scale in scales.items()]
    return "; ".join(shown[:_SCALES_SHOWN]) + " and more" * (len(shown) > _SCALES_SHOWN)


@flags.command("stats", "runs/games --plot games.png")
@click.argument("inputs", type=flags.PATH, nargs=-1, required=True)
@click.option("--plot", type=flags.PATH, metavar="FILE.png", help="Draw it too.")
def stats(inputs: tuple[Path, ...], plot: Path | None) -> Shown:
    """Say what a data set holds. The inputs are anything that convert reads."""
    from dlshogi_py.data.stats import data_stats

    result = data_stats(inputs, plot)
    shown = result | dict.fromkeys(("games_by_length", "positions_by_win_rate", "skipped_examples"))
    shown["score_scales"] = _scales_text(result["score_scales"]) or None
    if lengths := result["lengths"]:
        shown["lengths"] = {name: round(x) for name, x in lengths.items()}
    return Shown(result, listing(shown))
