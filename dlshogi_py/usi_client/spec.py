"""An engine's description for a match: `cmd=PATH option.NAME=VALUE ...`."""

import dataclasses
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.options.values import find_option, parse_value
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.recipes import check_range

_KEYS = "cmd, arg, name, nodes, byoyomi, tc, ponder or option.NAME"
_MAX_SECONDS = 1_000_000
# An option's name may have spaces, as in `option.Skill Level=3`.
_PART = re.compile(r"(?s)((?:option\.[^=]*=|\S).*?)(?:\s++(?=option\.[^=]*=|[A-Za-z][\w.-]*=)|\Z)")


@dataclass(frozen=True)
class Limit:
    """Nodes a move, or a clock in seconds."""

    nodes: int = 0
    time: float = 0.0
    increment: float = 0.0
    byoyomi: float = 0.0

    def __str__(self) -> str:
        if self.nodes:
            return f"{self.nodes} nodes a move"
        if self.byoyomi:
            return f"{1000 * self.byoyomi:g} ms a move"
        return f"{self.time:g}+{self.increment:g} s"


def parse_limit(nodes: object = None, byoyomi: object = None, tc: object = None) -> Limit | None:
    if sum(value is not None for value in (nodes, byoyomi, tc)) > 1:
        raise UserError("give only one of nodes, byoyomi and tc")
    for name, value, most in (("nodes", nodes, MAX_NODES), ("byoyomi", byoyomi, 10**9)):
        if value is not None:
            if not re.fullmatch("[0-9]{1,12}", str(value)):
                raise UserError(f"{name} must be a whole number, not {quoted(str(value))}")
            number = int(str(value))
            check_range(name, number, 1, most)
            return Limit(nodes=number) if name == "nodes" else Limit(byoyomi=number / 1000)
    if tc is None:
        return None
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)(?:\+([0-9]*\.?[0-9]+))?", str(tc))
    if match is None:
        raise UserError(f"tc must be SECONDS+INCREMENT, such as 60+0.5, not {quoted(str(tc))}")
    time, increment = float(match[1]), float(match[2] or 0)
    check_range("tc's seconds", time + increment, 0.001, _MAX_SECONDS)
    return Limit(time=time, increment=increment)


@dataclass(frozen=True)
class EngineSpec:
    limit: Limit
    program: str = ""  # empty is this engine
    arguments: tuple[str, ...] = ()
    name: str = ""  # empty is what the engine calls itself
    options: dict[str, str] = field(default_factory=dict)
    ponder: bool = False

    def option(self, name: str) -> str | None:
        """As in USI, the case of a name does not matter, and the last value holds."""
        return {key.lower(): value for key, value in self.options.items()}.get(name.lower())

    def with_options(self, options: Mapping[str, str]) -> "EngineSpec":
        replaced = {name.lower() for name in options}
        others = {name: x for name, x in self.options.items() if name.lower() not in replaced}
        return dataclasses.replace(self, options=others | dict(options))

    @property
    def command(self) -> list[str]:
        ours = [sys.executable, "-P", "-m", "dlshogi_py.engine.usi.main"]
        return [self.program, *self.arguments] if self.program else ours

    @property
    def folder(self) -> Path | None:
        """Engines look for their files beside themselves, as under a GUI."""
        return Path(self.program).parent if self.program else None


def spec_differences(first: EngineSpec, second: EngineSpec) -> dict[str, list[str | None]]:
    """The two values of each setting that differs. None is one that a SPEC does not give."""
    names = {name.lower(): name for name in (*second.options, *first.options)}
    values = {name: [first.option(name), second.option(name)] for name in sorted(names.values())}
    values["cmd"] = [" ".join([x.program, *x.arguments]) or None for x in (first, second)]
    values["limit"] = [str(first.limit), str(second.limit)]
    values["ponder"] = [str(x.ponder).lower() for x in (first, second)]
    return {name: pair for name, pair in values.items() if pair[0] != pair[1]}


def parse_spec(text: str, limit: Limit | None, ponder: bool = False) -> EngineSpec:
    """A value runs to the next key, so it may hold spaces. `limit` and `ponder` are defaults."""
    values: dict[str, str] = {}
    options: dict[str, str] = {}
    arguments = []
    for part in _PART.findall(text.strip()):
        key, equals, value = part.partition("=")
        if len(part.splitlines()) > 1 or "\0" in part:
            raise UserError(f"an engine's settings must be on one line, unlike {quoted(part)}")
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        if equals and key.startswith("option."):
            options[key.removeprefix("option.")] = value
        elif equals and key == "arg":
            arguments.append(value)
        elif equals and key in ("cmd", "name", "nodes", "byoyomi", "tc", "ponder"):
            values[key] = value
        else:
            is_model = part.lower().endswith((".onnx", ".pt"))
            form = "a model is written option.DNN_Model" if is_model else "a program is written cmd"
            hint = "" if equals else f"; {form}=PATH"
            raise UserError(f"an engine takes KEY=VALUE with {_KEYS}, not {quoted(part)}{hint}")
    limit = parse_limit(*(values.get(key) for key in ("nodes", "byoyomi", "tc"))) or limit
    if limit is None:
        raise UserError("the games need a limit: give --nodes, --byoyomi or --tc")
    if values.get("ponder", "true").lower() not in ("true", "false"):
        raise UserError(f"ponder must be true or false, not {quoted(values['ponder'])}")
    ponder = values.get("ponder", str(ponder)).lower() == "true"
    if "cmd" in values:
        program = _find_program(values["cmd"])
    elif arguments:
        raise UserError("arg= needs cmd=")
    else:
        program = ""
        for name, value in options.items():
            parse_value(find_option(name), value)
    return EngineSpec(limit, program, tuple(arguments), values.get("name", ""), options, ponder)


def _find_program(text: str) -> str:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (pathlib's may raise)
    found = (text and shutil.which(str(path))) or shutil.which(text)
    if not found:
        raise UserError(
            f"cmd={text} is not a program that can be run; looked at {path} and on PATH"
        )
    return str(Path(found).absolute())
