"""The commands that play engines against each other."""

from pathlib import Path
from typing import Any

import click

import dlshogi_py as api
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Shown
from dlshogi_py.util.errors import UserError, counts_text

_SPEC = "cmd=PATH name=NAME option.NAME=VALUE ...; without cmd, this engine."
_games = flags.group(
    click.option("--games", type=int, required=True, help="Each opening is played both ways."),
    click.option("--nodes", type=flags.NODES, metavar="N", help="Nodes a move."),
    click.option("--byoyomi", type=click.IntRange(1), metavar="MS", help="Time a move."),
    click.option("--tc", metavar="S+INC", help="Seconds for the game, and for each move."),
    click.option("--ponder", is_flag=True, help="Let both think on the other's time."),
    click.option("--openings", type=flags.PATH, help="USI or SFEN lines, a record, or a folder."),
    click.option("--seed", type=int, help="Chooses the openings."),
    click.option(
        "--concurrency",
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Games at a time. Default: 1; with --ray, all that fit.",
    ),
    flags.ray,
    click.option("--games-per-gpu", type=int, help="With --ray. Default: 4, or 1 on a clock."),
    click.option("--max-moves", type=int, help="Then it is a draw. Default: 320."),
    click.option("--rule", metavar="NAME", help="As EnteringKingRule."),
    click.option("--adjudicate", type=int, metavar="SCORE", help="End a game at this lead."),
    click.option("--grace", type=int, metavar="MS", help="Allowed past the clock. Default: 100."),
    click.option("--timeout", type=float, help="Seconds for a move by nodes. Default: 300."),
    click.option("--log", is_flag=True, help="Keep each game's USI traffic, with times."),
    flags.output("The run's folder."),
)


@flags.command(
    "match", "--engine option.C_init=120 --engine cmd=./other --games 100 --byoyomi 500 -o runs/m"
)
@flags.engines(f"Twice: {_SPEC} It may have its own nodes=, byoyomi=, tc= and ponder=.")
@click.option("--sprt", type=(float, float), metavar="ELO0 ELO1", help="Stop when one is accepted.")
@click.option("--normalized", "--normalised", is_flag=True, help="The SPRT's Elo is normalised.")
@click.option("--alpha", type=float, help="The SPRT's first error rate. Default: 0.05.")
@click.option("--beta", type=float, help="Its second. Default: 0.05.")
@_games
def match(specs: tuple[str, ...], output: Path, **given: Any) -> Shown:
    """Play two USI engines against each other.

    The same command goes on after a stop, and with a larger --games it extends the match.
    """
    if len(specs) != 2:
        raise UserError(f"a match needs --engine twice, not {len(specs)} times")
    result = api.play_match(specs[0], specs[1], output, **given)
    return Shown(result, _summary(result, output))


def _summary(result: dict[str, Any], folder: Path) -> str:
    from dlshogi_py.arena.match_engines import release_changes
    from dlshogi_py.study.verdict import elo_text

    engines = result["engines"]
    lines = [f"{engine['name']}: {engine['runs']}" for engine in engines if engine["runs"]]
    for name, values in result["differences"].items():
        first, second = ("not set" if value is None else value for value in values)
        lines.append(f"The engines differ in {name}: {first} against {second}")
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


@flags.command("tournament", "--engine name=a --engine cmd=./b --games 100 --byoyomi 500 -o runs/t")
@flags.engines(f"For each engine: {_SPEC}")
@click.option("--gauntlet", is_flag=True, help="The first engine plays the others, and no more.")
@_games
def tournament(specs: tuple[str, ...], gauntlet: bool, output: Path, **given: Any) -> Shown:
    """Play a round robin or a gauntlet, with --games for each pairing, and rate the engines.

    The same command goes on after a stop, and with a larger --games it extends the tournament.
    """
    from dlshogi_py.arena.match_settings import MatchFlags
    from dlshogi_py.arena.tournament import run_tournament
    from dlshogi_py.arena.tournament_report import text_report
    from dlshogi_py.util.recipes import load_settings

    if len(specs) < 2:
        raise UserError("a tournament needs --engine at least twice")
    chosen = load_settings(MatchFlags, None, given)
    engines = list(map(chosen.engine, specs))
    result = run_tournament(engines, chosen.settings(engines), gauntlet, output)
    return Shown(result, f"{text_report(result)}\nThe page is {output / 'report.html'}")


@flags.command("tune", "--parameter C_init=60:240 --games 2000 --nodes 200 -o runs/t")
@flags.one_engine(f"It plays against itself: {_SPEC}")
@click.option(
    "--parameter",
    "ranges",
    multiple=True,
    metavar="NAME=MIN:MAX",
    help="An option to tune; repeatable. It starts at the SPEC's value, or else at its default.",
)
@_games
def tune(engine: str | None, ranges: tuple[str, ...], output: Path, **given: Any) -> Shown:
    """Tune an engine's options by SPSA. The same command goes on after a stop."""
    from dlshogi_py.arena.match_settings import MatchFlags
    from dlshogi_py.arena.tuning import Tuning, parameters_of
    from dlshogi_py.util.recipes import load_settings

    chosen = load_settings(MatchFlags, None, given)
    spec = chosen.engine(engine or "")
    result = Tuning(
        chosen.settings([spec, spec]), parameters_of(spec, ranges, output), output
    ).run()
    lines = [f"After {result['games']} games, of which {result['draws']} were drawn:"]
    lines += [f"  {name}={x}, from {result['start'][name]}" for name, x in result["tuned"].items()]
    if result["draws"] == result["games"]:
        lines.append(f"A draw moves no value. The endings were: {counts_text(result['endings'])}")
    if result["faults"]:
        lines.append(f"Forfeits, which count as losses: {counts_text(result['faults'])}")
    if result["duplicates"]:
        lines.append(f"Duplicate games: {result['duplicates']}. Use wider ranges or more openings")
    lines.append(
        f"They are in {output / 'tuned.ini'}. Only a match can show that they are stronger."
    )
    return Shown(result, "\n".join(lines))
