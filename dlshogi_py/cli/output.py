"""Results go to stdout; progress and notes go to stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dlshogi_py.util.errors import counts_text
from dlshogi_py.util.notes import Progress, reporting

if TYPE_CHECKING:
    import rich.progress

Result = Mapping[str, Any]
_SECONDS_A_LINE = 30


class Shown(NamedTuple):
    """A result, with what a person reads in place of its JSON."""

    result: Result
    text: str
    failed: bool = False


def listing(result: Result) -> str:
    lines, width = [], max(map(len, result))
    for key, value in result.items():
        if isinstance(value, float):
            value = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        elif isinstance(value, dict):
            value = counts_text(
                {k: f"{x:.3g}" if isinstance(x, float) else x for k, x in value.items()}
            )
        if value is not None:
            lines.append(f"{key.replace('_', ' '):<{width}}  {value}")
    return "\n".join(lines)


def note(text: str) -> None:
    print(text, file=sys.stderr)  # looked up at each call, since a progress bar replaces it


def progress_lines(clock: Callable[[], float] = time.monotonic) -> Progress:
    """For a file or a pipe, where a bar cannot be redrawn. Short work prints nothing."""
    due = clock() + _SECONDS_A_LINE

    def update(task: str, done: int, total: int) -> None:
        nonlocal due
        if (now := clock()) >= due:
            due = now + _SECONDS_A_LINE
            note(f"{task} ({100 * done // total}%)" if total > 0 else task)

    return update


class _Bar:
    """It appears with the first progress, and makes way for anything that is printed."""

    _shown: "rich.progress.Progress | None" = None

    def update(self, task: str, done: int, total: int) -> None:
        if self._shown is None:
            from rich import console, progress

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                *progress.Progress.get_default_columns()[1:],
            )
            self._shown = progress.Progress(
                *columns,
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._line = self._shown.add_task(task, total=None)
            self._shown.start()
        self._shown.update(self._line, description=task, completed=done, total=total or None)

    def hide(self) -> None:
        shown, self._shown = self._shown, None
        if shown is not None:
            shown.stop()


_bar = _Bar()


@contextmanager
def watched(as_json: bool) -> Iterator[None]:
    click.get_current_context().meta["json"] = as_json
    try:
        with reporting(_bar.update if sys.stderr.isatty() else progress_lines(), note):
            yield
    finally:
        _bar.hide()


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def say(text: str) -> None:
    """A part of the result, for a person, before the whole is known."""
    _bar.hide()
    if not wants_json():
        click.echo(text)


def show(result: Result | Shown) -> None:
    shown = result if isinstance(result, Shown) else Shown(result, listing(result))
    _bar.hide()
    click.echo(json.dumps(shown.result) if wants_json() else shown.text)
    if shown.failed:
        raise click.exceptions.Exit(1)
