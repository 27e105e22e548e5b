"""The language of what `analyze` and `mate` show to a person."""

import locale
import os
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dlshogi_py.engine.tools.wording import Wording

flag = click.option(
    "--language",
    "language_name",
    type=click.Choice(["en", "ja"], case_sensitive=False),
    help="Of boards, moves and comments. Default: ja in a Japanese locale.",
)


def wording(language: str | None) -> "Wording":
    from dlshogi_py.engine.tools.wording import Wording

    # The variables count even where their locale is not installed. Windows says "Japanese_Japan".
    named = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    chosen = language or next(filter(None, named), None) or locale.setlocale(locale.LC_CTYPE)
    return Wording(japanese=chosen.lower().startswith("ja"))
