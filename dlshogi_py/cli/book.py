from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output


@flags.command("book", "--positions 2000 --nodes 1000 -o book.db")
@click.argument("games", nargs=-1, type=flags.PATH)
@click.option("--positions", type=int, required=True, help="In the book, when it is done.")
@click.option("--nodes", type=flags.NODES, metavar="N", required=True, help="For each position.")
@click.option(
    "--plies",
    type=click.IntRange(0, 1000),
    default=24,
    metavar="N",
    show_default=True,
    help="How much of each of GAMES goes in.",
)
@click.option(
    "--max-moves",
    type=click.IntRange(1, 9999),
    default=80,
    metavar="N",
    show_default=True,
    help="The last move number that it may reach.",
)
@click.option("--mix", is_flag=True, help="Extend a book that another model or search has grown.")
@flags.engine
@click.option("-o", "--output", "path", type=flags.PATH, required=True, help="The .db file.")
@flags.as_json
def command(
    games: tuple[Path, ...],
    positions: int,
    nodes: int,
    plies: int,
    max_moves: int,
    mix: bool,
    path: Path,
    as_json: bool,
    **engine: Any,
) -> None:
    """Grow an opening book by search, from the start position or from the openings of GAMES.

    If the book exists, it is extended. So the same command goes on after a stop.
    """
    from dlshogi_py.book_building.grow import grow_book
    from dlshogi_py.engine.options import Options

    options = Options(flags.engine_options(engine, output.note))
    with output.progress_bar() as progress:
        result = grow_book(
            path, positions, nodes, options, games, plies, max_moves, mix, progress, output.note
        )
    output.show(result, as_json)
