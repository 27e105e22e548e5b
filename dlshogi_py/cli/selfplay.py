from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.errors import UserError


@flags.command("selfplay", "--games 1000 --nodes 64 --root gumbel -o runs/games")
@click.argument("recipe", type=flags.PATH, required=False)
@click.option("--games", type=int, help="In all, with those that the folder has.")
@click.option("--nodes", type=int, help="Playouts a move.")
@click.option("--root", metavar="puct|gumbel", help="The rule at the root. Default: puct.")
@click.option("--fast-nodes", type=int, help="Playouts for most moves, which are then no targets.")
@click.option("--openings", type=flags.PATH, help="USI or SFEN lines, an hcp file, or records.")
@click.option("--random-moves", type=int, help="At the start. Default: 8, or 0 with --openings.")
@click.option("--resign", type=float, metavar="WIN_RATE", help="Default: 0.02; 0 never resigns.")
@click.option("--max-moves", type=int, help="Then it is a draw. Default: 320.")
@click.option(
    "--engine",
    multiple=True,
    metavar="SPEC",
    help="A USI engine that plays instead: cmd=PATH option.NAME=VALUE ...",
)
@click.option("--multipv", type=int, help="That engine's lines to make a soft target of.")
@click.option("--shard-games", type=int, help="Games in a file. Default: 100.")
@click.option("--seed", type=int)
@flags.model
@flags.backend
@flags.precision
@click.option(
    "--option", "pairs", multiple=True, metavar="NAME=VALUE", help="A search's USI option."
)
@click.option(
    "--threads", type=int, metavar="N", help="CPU cores; of each worker with --engine or --ray."
)
@click.option("--workers", type=int, metavar="N", help="Default: as many as fit.")
@flags.ray
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="The run's folder.")
@flags.as_json
def command(
    recipe: Path | None, pairs: tuple[str, ...], folder: Path, as_json: bool, **given: Any
) -> None:
    """Play games for training, into hcpe3 files. The same command goes on after a stop."""
    from dlshogi_py import self_play

    given["options"] = " ".join(pairs) or None
    if len(specs := given["engine"]) > 1:
        raise UserError("one engine plays both sides; give --engine once")
    given["engine"] = specs[0] if specs else None
    with output.progress_bar() as progress:
        result = self_play(folder, recipe=recipe, progress=progress, notify=output.note, **given)
    output.show(result if as_json else result | {"runs": "; ".join(result["runs"])}, as_json)
