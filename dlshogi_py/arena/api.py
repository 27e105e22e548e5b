"""`play_match`: `match` for Python programs."""

import numbers
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import Match
from dlshogi_py.arena.match_settings import MatchFlags
from dlshogi_py.engine.options.values import find_option, parse_value
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, check_type
from dlshogi_py.util.files import StrPath
from dlshogi_py.util.notes import Notify, Progress, reporting
from dlshogi_py.util.recipes import load_settings


def _spec(engine: str | Mapping[str, object], flags: MatchFlags) -> EngineSpec:
    check_type("an engine", engine, (str, Mapping), "a SPEC, or a dict of this engine's options")
    if isinstance(engine, str):
        return flags.engine(engine)
    options = {}
    for name, value in engine.items():
        option = find_option(name)
        options[option.name] = text = str(parse_value(option, value))
        if len(text.splitlines()) > 1:
            raise UserError(f"{option.name} must be on one line")
    return flags.engine("").with_options(options)


def play_match(
    first: str | Mapping[str, object],
    second: str | Mapping[str, object],
    output: StrPath | None = None,
    *,
    sprt: tuple[float, float] | None = None,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """`settings` are the command's flags. With no `output`, the games are not kept."""
    check_type("output", "" if output is None else output, (str, os.PathLike), "a path")
    flags = load_settings(MatchFlags, None, settings)
    if sprt is not None:
        check_type("sprt", sprt, (tuple, list), "two Elo differences")
        if len(sprt) != 2 or not all(isinstance(elo, numbers.Real) for elo in sprt):
            raise UserError("sprt must be two Elo differences, such as (0, 10)")
    match = flags.settings([_spec(x, flags) for x in (first, second)], sprt)
    with reporting(progress, notify), ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if output is None else output
        return Match(match, Path(folder)).run()
