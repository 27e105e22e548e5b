"""The flags of the commands that play games between engines."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from dlshogi_py.cli import flags
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES

if TYPE_CHECKING:
    from dlshogi_py.arena.match import Cluster, MatchSettings
    from dlshogi_py.usi_client.spec import EngineSpec

_FLAGS = (
    click.option(
        "--games", type=int, required=True, help="Each opening is played with both colours."
    ),
    click.option("--nodes", metavar="N", help="Nodes a move."),
    click.option("--byoyomi", metavar="MS", help="Time a move."),
    click.option("--tc", metavar="S+INC", help="Seconds for the game, and for each move."),
    click.option("--ponder", is_flag=True, help="Let both think on the other's time."),
    click.option(
        "--openings", type=flags.PATH, help="USI or SFEN lines, a record, or a folder of them."
    ),
    click.option("--seed", type=int, default=0, help="Chooses the openings."),
    click.option(
        "--concurrency",
        "--workers",
        type=int,
        help="Games at a time. Default: 1; with --ray, all that fit.",
    ),
    flags.ray,
    click.option(
        "--games-per-gpu",
        type=click.IntRange(1, 64),
        metavar="N",
        help="With --ray. Default: 4 under node limits, 1 on a clock.",
    ),
    click.option(
        "--max-moves", type=int, default=320, show_default=True, help="Then it is a draw."
    ),
    click.option(
        "--rule",
        type=click.Choice(ENTERING_KING_RULES),
        default=DEFAULT_RULE,
        metavar="NAME",
        help="As EnteringKingRule.",
    ),
    click.option(
        "--adjudicate", type=int, default=0, metavar="SCORE", help="End a game at this lead."
    ),
    click.option(
        "--grace", type=int, default=100, show_default=True, help="Ms allowed past the clock."
    ),
    click.option(
        "--timeout", type=float, default=300, show_default=True, help="Seconds for a move by nodes."
    ),
    click.option("--log", is_flag=True, help="Keep each game's USI traffic, with times."),
)


def games(function: Callable[..., None]) -> Callable[..., None]:
    """The command gets these as keywords for `settings_of`."""
    for add in reversed(_FLAGS):
        function = add(function)
    return function


def engines_of(specs: Sequence[str], given: dict[str, Any]) -> "list[EngineSpec]":
    from dlshogi_py.usi_client.spec import parse_limit, parse_spec

    limit = parse_limit(given["nodes"], given["byoyomi"], given["tc"])
    return [parse_spec(spec, limit, given["ponder"]) for spec in specs]


def settings_of(
    specs: tuple[str, ...], given: dict[str, Any]
) -> "tuple[MatchSettings, Cluster | None]":
    from dlshogi_py.arena.match import match_settings

    first, second = engines_of(specs, given)
    return match_settings((first, second), given)
