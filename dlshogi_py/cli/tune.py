from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, match_flags, output
from dlshogi_py.errors import UserError, counts_text

_EXAMPLE = "--engine option.C_init=144 --parameter C_init=60:240 --games 2000 --nodes 200 -o runs/t"


@flags.command("tune", _EXAMPLE)
@click.option(
    "--engine",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="cmd=PATH option.NAME=VALUE ...; without cmd, this engine.",
)
@click.option(
    "--parameter",
    "ranges",
    multiple=True,
    metavar="NAME=MIN:MAX",
    help="An option to tune; repeatable. It starts at the SPEC's value, or else at its default.",
)
@match_flags.games
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="The run's folder.")
@flags.as_json
def command(
    specs: tuple[str, ...], ranges: tuple[str, ...], folder: Path, as_json: bool, **given: Any
) -> None:
    """Tune an engine's options by SPSA. The same command goes on after a stop."""
    from dlshogi_py.arena.tuning import parameters_of, run_tuning

    if len(specs) > 1:
        raise UserError("tune takes --engine once; the engine plays against itself")
    spec = specs[0] if specs else ""
    settings, cluster = match_flags.settings_of((spec, spec), given)
    parameters = parameters_of(settings.engines[0], ranges, folder)
    with output.progress_bar() as progress:
        result = run_tuning(settings, parameters, folder, progress, output.note, cluster)
    if as_json:
        output.show(result, as_json)
        return
    click.echo(f"After {result['games']} games, of which {result['draws']} were drawn:")
    for name, value in result["tuned"].items():
        click.echo(f"  {name}={value}, from {result['start'][name]}")
    if result["draws"] == result["games"]:
        click.echo(f"A draw moves no value. The endings were: {counts_text(result['endings'])}")
    if result["faults"]:
        click.echo(f"Forfeits, which count as losses: {counts_text(result['faults'])}")
    if result["duplicates"]:
        click.echo(f"Duplicate games: {result['duplicates']}. Use wider ranges or more openings")
    click.echo(f"They are in {folder / 'tuned.ini'}. Only a match can show that they are stronger.")
