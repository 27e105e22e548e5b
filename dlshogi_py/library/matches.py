"""`play_match`: `match` for Python programs."""

import numbers
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import match_settings, run_match
from dlshogi_py.arena.stats import Sprt
from dlshogi_py.engine.options import find_option, parse_value
from dlshogi_py.errors import UserError, check_type
from dlshogi_py.files import StrPath
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import check_choice, load_settings
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES
from dlshogi_py.usi_client.spec import EngineSpec, Limit, parse_limit, parse_spec


@dataclass(frozen=True)
class _Flags:
    """Those of the command, in its units."""

    games: int = 0
    nodes: int = 0
    byoyomi: int = 0
    tc: str = ""
    ponder: bool = False
    openings: tuple[Path, ...] = ()
    seed: int = 0
    concurrency: int = 0
    ray: str = ""
    games_per_gpu: int = 0
    max_moves: int = 320
    rule: str = DEFAULT_RULE
    adjudicate: int = 0
    grace: int = 100
    timeout: float = 300
    log: bool = False
    alpha: float = 0.05
    beta: float = 0.05
    normalized: bool = False


def _spec(engine: str | Mapping[str, object], limit: Limit | None, ponder: bool) -> EngineSpec:
    check_type("an engine", engine, (str, Mapping), "a SPEC, or a dict of this engine's options")
    if isinstance(engine, str):
        return parse_spec(engine, limit, ponder)
    options = {}
    for name, value in engine.items():
        option = find_option(name)
        options[option.name] = text = str(parse_value(option, value))
        if len(text.splitlines()) > 1:
            raise UserError(f"{option.name} must be on one line")
    return parse_spec("", limit, ponder).with_options(options)


def play_match(
    first: str | Mapping[str, object],
    second: str | Mapping[str, object],
    output: StrPath | None = None,
    *,
    sprt: tuple[float, float] | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
    **settings: object,
) -> dict[str, Any]:
    """`settings` are the command's flags. With no `output`, the games are not kept."""
    check_type("output", "" if output is None else output, (str, os.PathLike), "a path")
    flags = load_settings(_Flags, None, settings)
    check_choice("rule", flags.rule, ENTERING_KING_RULES)
    if len(flags.openings) > 1:
        raise UserError("openings names one file or folder")
    limit = parse_limit(flags.nodes or None, flags.byoyomi or None, flags.tc or None)
    engines = _spec(first, limit, flags.ponder), _spec(second, limit, flags.ponder)
    given = vars(flags) | {"openings": next(iter(flags.openings), None)}
    match, cluster = match_settings(engines, given | {"concurrency": flags.concurrency or None})
    if sprt is not None:
        check_type("sprt", sprt, (tuple, list), "two Elo differences")
        if len(sprt) != 2 or not all(isinstance(elo, numbers.Real) for elo in sprt):
            raise UserError("sprt must be two Elo differences, such as (0, 10)")
        match = replace(match, sprt=Sprt(*sprt, flags.alpha, flags.beta, flags.normalized))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if output is None else output
        return run_match(match, Path(folder), progress, notify, cluster)[0]
