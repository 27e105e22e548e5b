"""Results go to stdout; progress and notes go to stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click

from dlshogi_py.errors import counts_text
from dlshogi_py.progress import Progress

_SECONDS_A_LINE = 30


def note(text: str) -> None:
    print(text, file=sys.stderr)  # looked up at each call, since a progress bar replaces it


def show(result: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(result))
        return
    width = max(map(len, result))
    for key, value in result.items():
        if isinstance(value, float):
            value = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        elif isinstance(value, dict):
            value = counts_text(
                {k: f"{x:.3g}" if isinstance(x, float) else x for k, x in value.items()}
            )
        if value is not None:
            click.echo(f"{key.replace('_', ' '):<{width}}  {value}")


def progress_lines(clock: Callable[[], float] = time.monotonic) -> Progress:
    """For a file or a pipe, where a bar cannot be redrawn. Short work prints nothing."""
    due = clock() + _SECONDS_A_LINE

    def update(task: str, done: int, total: int) -> None:
        nonlocal due
        if (now := clock()) >= due:
            due = now + _SECONDS_A_LINE
            note(f"{task} ({100 * done // total}%)" if total > 0 else task)

    return update


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield progress_lines()
        return
    import rich.console
    import rich.progress

    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False
    ) as bar:
        line = bar.add_task("starting", total=None)

        def update(task: str, done: int, total: int) -> None:
            bar.update(line, description=task, completed=done, total=total or None)

        yield update
