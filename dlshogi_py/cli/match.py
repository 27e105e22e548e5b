from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.errors import UserError, counts_text
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES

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
@click.option("--games", type=int, required=True, help="Each opening is played with both colours.")
@click.option("--nodes", metavar="N", help="Nodes a move.")
@click.option("--byoyomi", metavar="MS", help="Time a move.")
@click.option("--tc", metavar="S+INC", help="Seconds for the game, and for each move.")
@click.option("--ponder", is_flag=True, help="Let both think on the other's time.")
@click.option(
    "--openings", type=flags.PATH, help="USI or SFEN lines, a record, or a folder of them."
)
@click.option("--seed", type=int, default=0, help="Chooses the openings.")
@click.option(
    "--concurrency",
    "--workers",
    type=int,
    help="Games at a time. Default: 1; with --ray, all that fit.",
)
@flags.ray
@click.option(
    "--games-per-gpu",
    type=click.IntRange(1, 64),
    metavar="N",
    help="With --ray. Default: 4 under node limits, 1 on a clock.",
)
@click.option("--max-moves", type=int, default=320, show_default=True, help="Then it is a draw.")
@click.option(
    "--rule",
    type=click.Choice(ENTERING_KING_RULES),
    default=DEFAULT_RULE,
    metavar="NAME",
    help="As EnteringKingRule.",
)
@click.option("--adjudicate", type=int, default=0, metavar="SCORE", help="End a game at this lead.")
@click.option(
    "--grace", type=int, default=100, show_default=True, help="Ms allowed past the clock."
)
@click.option(
    "--timeout", type=float, default=300, show_default=True, help="Seconds for a move by nodes."
)
@click.option("--sprt", type=(float, float), metavar="ELO0 ELO1", help="Stop when one is accepted.")
@click.option(
    "--alpha", type=float, default=0.05, show_default=True, help="The SPRT's error rates."
)
@click.option("--beta", type=float, default=0.05, show_default=True)
@click.option(
    "-o", "--output", "folder", type=flags.PATH, required=True, help="The match's folder."
)
@flags.as_json
def command(specs: tuple[str, ...], folder: Path, as_json: bool, **given: Any) -> None:
    """Play two USI engines against each other. The same command goes on after a stop."""
    from dlshogi_py.arena.match import Cluster, MatchSettings, run_match
    from dlshogi_py.arena.referee import GameRules
    from dlshogi_py.arena.stats import Sprt
    from dlshogi_py.usi_client.spec import parse_limit, parse_spec

    if len(specs) != 2:
        raise UserError(f"a match needs --engine twice, not {len(specs)} times")
    limit = parse_limit(given["nodes"], given["byoyomi"], given["tc"])
    first, second = (parse_spec(spec, limit, given["ponder"]) for spec in specs)
    cluster = None
    if given["ray"]:
        at_once = max(given["concurrency"] or 0, 0)
        cluster = Cluster(given["ray"], at_once, given["games_per_gpu"] or 0)
    elif given["games_per_gpu"]:
        raise UserError("--games-per-gpu is for --ray; on one machine, give --concurrency")
    settings = MatchSettings(
        (first, second),
        given["games"],
        GameRules(given["max_moves"], given["rule"], given["grace"] / 1000, given["adjudicate"]),
        given["openings"],
        given["seed"],
        1 if cluster or given["concurrency"] is None else given["concurrency"],
        given["timeout"],
        given["sprt"] and Sprt(given["sprt"][0], given["sprt"][1], given["alpha"], given["beta"]),
    )
    with output.progress_bar() as progress:
        result, _ = run_match(settings, folder, progress, output.note, cluster)
    if as_json:
        output.show(result, as_json)
    else:
        click.echo(_summary(result, folder))


def _summary(result: dict[str, Any], folder: Path) -> str:
    from dlshogi_py.study.verdict import elo_text

    engines = result["engines"]
    lines = [f"{engine['name']}: {engine['runs']}" for engine in engines if engine["runs"]]
    lines.append(
        f"{engines[0]['name']} against {engines[1]['name']}, {result['games']} games: "
        f"{result['wins']} won, {result['draws']} drawn, {result['losses']} lost"
    )
    if result["elo"] is not None:
        lines.append(f"{elo_text(result)}; likelihood of superiority {result['los']:.1%}")
    if sprt := result["sprt"]:
        state = f"{sprt['accepted']} accepted" if sprt["accepted"] else "undecided"
        lines.append(
            f"SPRT, H0 {sprt['elo0']:g} and H1 {sprt['elo1']:g}: {state}, "
            f"LLR {sprt['llr']:.2f} ({sprt['bounds'][0]:.2f} to {sprt['bounds'][1]:.2f})"
        )
    lines.append(f"Endings: {counts_text(result['endings'])}")
    for engine, faults in zip(engines, result["faults"], strict=True):
        lines += [f"Forfeited by {engine['name']}: {counts_text(faults)}"] * bool(faults)
    if result["duplicates"]:
        lines.append(
            f"Duplicate games: {result['duplicates']}. They make the interval too narrow; "
            "use more openings"
        )
    return "\n".join([*lines, f"The games are in {folder / 'games'}"])
