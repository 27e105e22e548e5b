"""`dlshogi-py`: gathers the commands, and turns a user's mistake into one line."""

import sys
from typing import NoReturn

import click

from dlshogi_py import __version__
from dlshogi_py.cli import analyze, csa, data, demo, learning, matches, models, playing
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.signals import guard_standard_streams

_MODULES = (analyze, csa, data, demo, learning, matches, models, playing)


@click.group(
    commands=[
        x for module in _MODULES for x in vars(module).values() if isinstance(x, click.Command)
    ],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
    epilog="Example: dlshogi-py analyze 'startpos moves 7g7f'",
)
@click.version_option(__version__, prog_name="dlshogi-py")
def cli() -> None:
    """A shogi engine that trains, quantises and plays dlshogi's networks in INT8."""


def run(arguments: list[str] | None = None) -> int:
    try:
        return int(cli.main(arguments, prog_name="dlshogi-py", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 2
    except click.UsageError as error:
        where = "dlshogi-py" if error.ctx is None else error.ctx.command_path
        message = f"{error.format_message()} See {where} --help."
    except UserError as error:
        message = str(error)
    except MemoryError:
        message = "out of memory"
    except click.Abort:
        click.echo("interrupted", err=True)
        return 130
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    return 2


def main() -> NoReturn:
    guard_standard_streams()
    sys.exit(run())
