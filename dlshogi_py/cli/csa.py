import os
from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Shown, show
from dlshogi_py.util.errors import UserError, counts_text
from dlshogi_py.util.signals import endings_as_interrupts

_PASSWORD = "CSA_PASSWORD"
_UNLIMITED_BYOYOMI = 10.0  # seconds a move, where neither the server nor the SPEC sets a limit


@flags.command("csa", "--host 127.0.0.1 --port 4081 --user my-engine --games 10 -o runs/csa")
@click.option("--host", required=True, help="The server. There is no default.")
@click.option("--port", type=int, default=4081)
@click.option(
    "--user", required=True, help=f"The name to log in with. The password is {_PASSWORD}."
)
@flags.one_engine("cmd=PATH option.NAME=VALUE ...; without cmd, this engine.")
@click.option("--games", type=int, default=1, help="0 goes on until Ctrl-C.")
@click.option("--ponder/--no-ponder", default=True, help="Think on the other's time.")
@click.option("--comments", is_flag=True, help="Send the score and the line with each move.")
@click.option("--margin", type=int, default=300, help="Ms kept back beyond the delay.")
@click.option("--wait", type=float, default=7200, help="Seconds for a pairing.")
@click.option("--log", is_flag=True, help="Keep all traffic, with times, in traffic.log.")
@flags.output("For the games.")
def csa(engine: str | None, ponder: bool, margin: int, output: Path, **given: Any) -> Shown:
    """Play on a CSA server, such as floodgate or a tournament's, and save each game."""
    from dlshogi_py.arena.online.session import OnlineSettings, Session
    from dlshogi_py.usi_client.spec import Limit, parse_spec

    if not (password := os.environ.get(_PASSWORD, "").strip()):
        raise UserError(f"set the environment variable {_PASSWORD} to the password")
    spec = parse_spec(engine or "", Limit(byoyomi=_UNLIMITED_BYOYOMI), ponder)
    settings = OnlineSettings(password=password, engine=spec, margin=margin / 1000, **given)
    del os.environ[_PASSWORD]  # or the engine would inherit it
    session = None
    try:
        with endings_as_interrupts():
            session = Session(settings, output)
            session.run()
    except KeyboardInterrupt:
        if session is not None:
            show(_shown(session.result(), output))
        raise
    finally:
        os.environ[_PASSWORD] = password
    return _shown(session.result(), output)


def _shown(result: dict[str, Any], folder: Path) -> Shown:
    return Shown(
        result,
        f"{result['games']} games: {result['wins']} won, {result['draws']} drawn, "
        f"{result['losses']} lost, {result['unfinished']} unfinished\n"
        f"Endings: {counts_text(result['endings'])}\nThe games are in {folder}",
    )
