from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, match_flags, output
from dlshogi_py.errors import UserError

_EXAMPLE = "--engine name=a --engine cmd=./b --engine cmd=./c --games 100 --byoyomi 500 -o runs/t"


@flags.command("tournament", _EXAMPLE)
@click.option(
    "--engine",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="For each engine: cmd=PATH name=NAME option.NAME=VALUE ...; without cmd, this engine.",
)
@click.option("--gauntlet", is_flag=True, help="The first engine plays the others, and no more.")
@match_flags.games
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="The run's folder.")
@flags.as_json
def command(
    specs: tuple[str, ...], gauntlet: bool, folder: Path, as_json: bool, **given: Any
) -> None:
    """Play a round robin or a gauntlet, with --games for each pairing, and rate the engines.

    The same command goes on after a stop, and with a larger --games it extends the tournament.
    """
    from dlshogi_py.arena.tournament import run_tournament
    from dlshogi_py.arena.tournament_report import text_report

    if len(specs) < 2:
        raise UserError("a tournament needs --engine at least twice")
    engines = match_flags.engines_of(specs, given)
    settings, cluster = match_flags.settings_of(specs[:2], given)
    with output.progress_bar() as progress:
        result = run_tournament(engines, settings, gauntlet, folder, progress, output.note, cluster)
    if as_json:
        output.show(result, as_json)
    else:
        click.echo(f"{text_report(result)}\nThe page is {folder / 'report.html'}")
