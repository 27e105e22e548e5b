from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, match_flags, output
from dlshogi_py.errors import UserError, counts_text

_EXAMPLE = "--engine option.C_init=120 --engine cmd=./other --games 100 --byoyomi 500 -o runs/m"


@flags.command("match", _EXAMPLE)
@click.option(
    "--engine",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="Twice: cmd=PATH name=NAME option.NAME=VALUE ...; without cmd, this engine. "
    "It may have its own nodes=, byoyomi=, tc= and ponder=.",
)
@match_flags.games
@click.option("--sprt", type=(float, float), metavar="ELO0 ELO1", help="Stop when one is accepted.")
@click.option("--normalized", "--normalised", is_flag=True, help="The SPRT's Elo is normalised.")
@click.option(
    "--alpha", type=float, default=0.05, show_default=True, help="The SPRT's error rates."
)
@click.option("--beta", type=float, default=0.05, show_default=True)
@click.option(
    "-o", "--output", "folder", type=flags.PATH, required=True, help="The match's folder."
)
@flags.as_json
def command(specs: tuple[str, ...], folder: Path, as_json: bool, **given: Any) -> None:
    """Play two USI engines against each other.

    The same command goes on after a stop, and with a larger --games it extends the match.
    """
    from dlshogi_py.arena.match import run_match
    from dlshogi_py.arena.stats import Sprt

    if len(specs) != 2:
        raise UserError(f"a match needs --engine twice, not {len(specs)} times")
    settings, cluster = match_flags.settings_of(specs, given)
    if given["sprt"]:
        low, high = given["sprt"]
        sprt = Sprt(low, high, given["alpha"], given["beta"], given["normalized"])
        settings = replace(settings, sprt=sprt)
    elif given["normalized"]:
        raise UserError("--normalized goes with --sprt")
    with output.progress_bar() as progress:
        result, _ = run_match(settings, folder, progress, output.note, cluster)
    if as_json:
        output.show(result, as_json)
    else:
        click.echo(_summary(result, folder))


def _summary(result: dict[str, Any], folder: Path) -> str:
    from dlshogi_py.arena.releases import release_changes
    from dlshogi_py.study.verdict import elo_text

    engines = result["engines"]
    lines = [f"{engine['name']}: {engine['runs']}" for engine in engines if engine["runs"]]
    for name, values in result["differences"].items():
        first, second = ("not set" if value is None else value for value in values)
        lines.append(f"{name}: {first} against {second}")
    lines.append(
        f"{engines[0]['name']} against {engines[1]['name']}, {result['games']} games: "
        f"{result['wins']} won, {result['draws']} drawn, {result['losses']} lost"
    )
    if result["elo"] is not None:
        pairs = ", ".join(map(str, result["pentanomial"]))
        lines.append(f"{elo_text(result)}; likelihood of superiority {result['los']:.1%}")
        lines.append(
            f"Pairs with 0, 0.5, 1, 1.5 and 2 points: {pairs}; "
            f"normalised Elo {result['normalized_elo']:+.0f}"
        )
    if sprt := result["sprt"]:
        state = f"{sprt['accepted']} accepted" if sprt["accepted"] else "undecided"
        unit = " in normalised Elo" * sprt["normalized"]
        lines.append(
            f"SPRT, H0 {sprt['elo0']:g} and H1 {sprt['elo1']:g}{unit}: {state}, "
            f"LLR {sprt['llr']:.2f} ({sprt['bounds'][0]:.2f} to {sprt['bounds'][1]:.2f})"
        )
    lines += map(str.capitalize, release_changes(result["releases"]))
    lines.append(f"Endings: {counts_text(result['endings'])}")
    for engine, faults in zip(engines, result["faults"], strict=True):
        lines += [f"Forfeited by {engine['name']}: {counts_text(faults)}"] * bool(faults)
    if result["duplicate_pairs"]:
        lines.append(
            f"Pairs whose two games are the same: {result['duplicate_pairs']}. There the engines "
            "chose alike at every move; check that their settings differ in a way that matters"
        )
    if result["repeated_pairs"]:
        lines.append(
            f"Pairs that repeat an earlier game: {result['repeated_pairs']}. They are no evidence, "
            "so the Elo leaves them out; use more openings"
        )
    return "\n".join([*lines, f"The games are in {folder / 'games'}"])
