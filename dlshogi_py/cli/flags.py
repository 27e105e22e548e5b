"""The flags that several commands share."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.inference.choices import BACKENDS, MAX_THREADS, PRECISIONS

_Function = TypeVar("_Function", bound=Callable[..., Any])
NODES = click.IntRange(1, MAX_NODES)
PATH = click.Path(path_type=Path, readable=False)


class _Weights(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        from dlshogi_py.files import weights_file

        return weights_file(Path(value))


WEIGHTS = _Weights(readable=False)


class _Command(click.Command):
    """Lets `--data` and `--test-data` take several files, as a shell's wildcard gives them.

    The words after `--engine` are one SPEC, which may be empty. Where the model or the recipe is
    an argument, it may also be given as `--model` or `--recipe`, as in the other commands.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        lists = [p.opts for p in self.params if p.multiple and p.name in ("data", "test_data")]
        for word in args:
            if spread[-2:-1] == ["--engine"] and not word.startswith("-"):
                spread[-1] += f" {word}"
                continue
            if spread[-2:-1] in lists and not word.startswith("-"):
                spread.append(spread[-2])
            spread += [word, ""] if word == "--engine" else [word]
        for p in self.params:
            if isinstance(p, click.Argument) and p.name in ("model", "recipe"):
                spread = [w.removeprefix(f"--{p.name}=") for w in spread if w != f"--{p.name}"]
        return super().parse_args(ctx, spread)


def command(name: str, example: str) -> Callable[[Callable[..., None]], click.Command]:
    return click.command(name, cls=_Command, epilog=f"\b\nExample:\n  dlshogi-py {name} {example}")


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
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
ray = click.option("--ray", metavar="ADDRESS", help="Play on a Ray cluster: HOST:PORT, or auto.")
threads = click.option(
    "--threads", type=click.IntRange(0, MAX_THREADS), metavar="N", help="CPU cores. Default: all."
)


def engine(function: _Function) -> _Function:
    """The command gets these as keywords for `engine_options`."""
    preset = click.option("--options", "preset", type=PATH, help="A file of NAME=VALUE lines.")
    for add in (option, preset, threads, precision, backend, model):
        function = add(function)
    return function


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


def option_values(pairs: Iterable[str]) -> dict[str, object]:
    from dlshogi_py.engine.options import find_option

    values: dict[str, object] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--option takes NAME=VALUE, not {quoted(pair)}")
        values[find_option(name).name] = value
    return values


def engine_options(flags: dict[str, Any], notify: Callable[[str], None]) -> dict[str, object]:
    from dlshogi_py.engine.options import read_option_file

    values: dict[str, object] = {}
    if flags["preset"] is not None:
        values.update(read_option_file(flags["preset"], notify))
    values.update(option_values(flags["pairs"]))
    named = {
        "DNN_Model": flags["model"],
        "Backend": flags["backend"],
        "Precision": flags["precision"],
        "Threads": flags["threads"],
    }
    return values | {name: value for name, value in named.items() if value is not None}
