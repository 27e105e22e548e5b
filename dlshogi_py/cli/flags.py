"""How a command is declared, and the flags that several share."""

import functools
import locale
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlshogi_py.cli.output import Result, Shown, show, watched
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.inference.choices import BACKENDS, MAX_THREADS, PRECISIONS
from dlshogi_py.util.errors import UserError, quoted

if TYPE_CHECKING:
    from dlshogi_py.engine.tools.wording import Wording

_Function = Callable[..., Result | Shown | None]
_Flag = Callable[[_Function], _Function]
_OPTION_FLAGS = {
    "model": "DNN_Model",
    "backend": "Backend",
    "precision": "Precision",
    "threads": "Threads",
}
NODES = click.IntRange(1, MAX_NODES)
PATH = click.Path(path_type=Path, readable=False)


class _Weights(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        from dlshogi_py.util.files import weights_file

        return weights_file(Path(value))


WEIGHTS = _Weights(readable=False)


class _Command(click.Command):
    """Lets `--data` and `--test-data` take several files, as a shell's wildcard gives them.

    The words after `--engine` or `--opponent` are one SPEC, which may be empty. A model or recipe
    that is an argument may also be given as `--model` or `--recipe`, as in the other commands.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        several = ("data", "test_data", "only")
        lists = [p.opts for p in self.params if p.multiple and p.name in several]
        for word in args:
            if spread[-2:-1] in (["--engine"], ["--opponent"]) and not word.startswith("-"):
                spread[-1] += f" {word}"
                continue
            if spread[-2:-1] in lists and not word.startswith("-"):
                spread.append(spread[-2])
            spread += [word, ""] if word in ("--engine", "--opponent") else [word]
        for p in self.params:
            if isinstance(p, click.Argument) and p.name in ("model", "recipe"):
                spread = [w.removeprefix(f"--{p.name}=") for w in spread if w != f"--{p.name}"]
        return super().parse_args(ctx, spread)


def example(name: str, arguments: str) -> str:
    return f"\b\nExample:\n  dlshogi-py {name} {arguments}"


def command(name: str, arguments: str) -> Callable[[_Function], click.Command]:
    """The function returns its result. This adds `--json`, notes, progress and an example."""

    def declare(function: _Function) -> click.Command:
        @click.command(name, cls=_Command, epilog=example(name, arguments))
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
        @functools.wraps(function)
        def run(as_json: bool, **values: Any) -> None:
            with watched(as_json):
                if (result := function(**values)) is not None:
                    show(result)

        run.params.append(run.params.pop(0))  # --json comes last in the help
        return run

    return declare


def group(*flags: _Flag) -> _Flag:
    return lambda function: functools.reduce(lambda f, add: add(f), reversed(flags), function)


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, ())}


def output(what: str) -> _Flag:
    return click.option("-o", "--output", type=PATH, required=True, help=what)


def engines(what: str) -> _Flag:
    return click.option("--engine", "specs", multiple=True, metavar="SPEC", help=what)


def one_engine(what: str) -> _Flag:
    def only(context: click.Context, _: click.Parameter, specs: tuple[str, ...]) -> str | None:
        if len(specs) > 1:
            raise UserError(f"{context.info_name} takes --engine once")
        return specs[0] if specs else None

    return click.option("--engine", multiple=True, metavar="SPEC", callback=only, help=what)


def _wording(_: click.Context, __: click.Parameter, language: str | None) -> "Wording":
    from dlshogi_py.engine.tools.wording import Wording

    # The variables count even where their locale is not installed. Windows says "Japanese_Japan".
    named = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    chosen = language or next(filter(None, named), None) or locale.setlocale(locale.LC_CTYPE)
    return Wording(japanese=chosen.lower().startswith("ja"))


def _assignments(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> object:
    from dlshogi_py.util.recipes import Assignments

    return Assignments.parse(words) if words else None


assignments = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_assignments,
    help="Any setting of the recipe; repeatable.",
)
language = click.option(
    "--language",
    "words",
    type=click.Choice(["en", "ja"], case_sensitive=False),
    callback=_wording,
    help="Of boards, moves and comments. Default: ja in a Japanese locale.",
)
model = click.option(
    "--model",
    type=WEIGHTS,
    help="An ONNX model, a checkpoint or its run's folder. Default: the bundled network.",
)
backend = click.option("--backend", type=click.Choice(BACKENDS), help="Default: auto.")
option = click.option(
    "--option",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="Any USI option, such as DNN_Batch_Size=128; repeatable.",
)
precision = click.option("--precision", type=click.Choice(PRECISIONS), help="Default: auto.")
ray = click.option("--ray", metavar="ADDRESS", help="Work on a Ray cluster: HOST:PORT, or auto.")
threads = click.option(
    "--threads", type=click.IntRange(0, MAX_THREADS), metavar="N", help="CPU cores. Default: all."
)
_preset = click.option("--options", "preset", type=PATH, help="A file of NAME=VALUE lines.")
engine = group(model, backend, precision, threads, _preset, option)  # for `engine_options`


def named_path(words: Sequence[str]) -> Path | None:
    """The file or folder that a command was given in place of a position."""
    if len(words) != 1 or words[0] == "startpos":
        return None
    # A position has no dot, and has spaces unless it is an SFEN's board alone.
    is_word = len(words[0].split()) == 1 and words[0].count("/") != 8
    # Any text may be given, which pathlib would raise on.
    return Path(words[0]) if is_word or "." in words[0][-8:] or os.path.lexists(words[0]) else None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (pathlib's may raise)


def engine_options(flags: dict[str, Any]) -> dict[str, object]:
    """Any other flag than those of `engine` has its option's name."""
    from dlshogi_py.engine.options.values import find_option, read_option_file

    named, values = given(flags), dict[str, object]()
    if "preset" in named:
        values.update(read_option_file(named.pop("preset")))
    for pair in named.pop("pairs", ()):
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--option takes NAME=VALUE, not {quoted(pair)}")
        values[find_option(name).name] = value
    return values | {_OPTION_FLAGS.get(name, name): value for name, value in named.items()}
