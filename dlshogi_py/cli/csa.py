import os
from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.errors import UserError, counts_text
from dlshogi_py.interrupts import endings_as_interrupts

_PASSWORD = "CSA_PASSWORD"
_UNLIMITED_BYOYOMI = 10.0  # seconds a move, where neither the server nor the SPEC sets a limit


@flags.command("csa", "--host 127.0.0.1 --port 4081 --user my-engine --games 10 -o runs/csa")
@click.option("--host", required=True, help="The server. There is no default.")
@click.option("--port", type=int, default=4081, show_default=True)
@click.option(
    "--user", required=True, help=f"The name to log in with. The password is {_PASSWORD}."
)
@click.option(
    "--engine",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="cmd=PATH option.NAME=VALUE ...; without cmd, this engine.",
)
@click.option("--games", type=int, default=1, show_default=True, help="0 goes on until Ctrl-C.")
@click.option("--ponder/--no-ponder", default=True, help="Think on the other's time. Default: on.")
@click.option("--comments", is_flag=True, help="Send the score and the line with each move.")
@click.option(
    "--margin", type=int, default=300, show_default=True, help="Ms kept back beyond the delay."
)
@click.option("--wait", type=float, default=7200, show_default=True, help="Seconds for a pairing.")
@click.option("--log", is_flag=True, help="Keep all traffic, with times, in traffic.log.")
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="For the games.")
@flags.as_json
def command(
    host: str,
    port: int,
    user: str,
    specs: tuple[str, ...],
    games: int,
    ponder: bool,
    comments: bool,
    margin: int,
    wait: float,
    log: bool,
    folder: Path,
    as_json: bool,
) -> None:
    """Play on a CSA server, such as floodgate or a tournament's, and save each game."""
    from dlshogi_py.arena.online.session import OnlineSettings, Session
    from dlshogi_py.usi_client.spec import Limit, parse_spec

    if len(specs) > 1:
        raise UserError("csa takes --engine once")
    if not (password := os.environ.get(_PASSWORD, "").strip()):
        raise UserError(f"set the environment variable {_PASSWORD} to the password")
    engine = parse_spec("".join(specs), Limit(byoyomi=_UNLIMITED_BYOYOMI), ponder)
    settings = OnlineSettings(
        host, port, user, password, engine, games, margin / 1000, wait, comments, log
    )
    del os.environ[_PASSWORD]  # or the engine would inherit it
    session = None
    try:
        with endings_as_interrupts(), output.progress_bar() as progress:
            session = Session(settings, folder, progress, output.note)
            session.run()
    except KeyboardInterrupt:
        if session is not None:
            _show(session.result(), folder, as_json)
        raise
    finally:
        os.environ[_PASSWORD] = password
    _show(session.result(), folder, as_json)


def _show(result: dict[str, Any], folder: Path, as_json: bool) -> None:
    if as_json:
        output.show(result, as_json)
        return
    click.echo(
        f"{result['games']} games: {result['wins']} won, {result['draws']} drawn, "
        f"{result['losses']} lost, {result['unfinished']} unfinished\n"
        f"Endings: {counts_text(result['endings'])}\nThe games are in {folder}"
    )
