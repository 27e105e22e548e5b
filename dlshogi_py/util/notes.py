"""How any code tells of what it does, without knowing who is watching.

A command, or a function of the public API, says where notes and progress go by `reporting`. That
holds for the calling thread. Otherwise notes go to the `dlshogi_py` logger, and progress nowhere.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Notify = Callable[[str], None]
# Called with what is being done, how much of it is done, and how much there is in all.
Progress = Callable[[str, int, int], None]


def ignore(*_: object) -> None:
    """For notes that have been told before, or progress that nobody needs."""


_NOBODY: tuple[Progress, Notify] = ignore, logging.getLogger("dlshogi_py").warning
_watchers = ContextVar("watchers", default=_NOBODY)


def progress(task: str, done: int, total: int) -> None:
    _watchers.get()[0](task, done, total)


def notify(line: str) -> None:
    _watchers.get()[1](line)


def watchers() -> tuple[Progress, Notify]:
    """Those that are in force, for a caller that passes things on to them in other words."""
    return _watchers.get()


@contextmanager
def reporting(progress: Progress | None = None, notify: Notify | None = None) -> Iterator[None]:
    """None leaves that one as it is."""
    outer = _watchers.get()
    token = _watchers.set((progress or outer[0], notify or outer[1]))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextmanager
def each_note_once() -> Iterator[None]:
    """For work that loads the same thing more than once."""
    outer, said = _watchers.get()[1], set[str]()

    def once(line: str) -> None:
        if line not in said:
            said.add(line)
            outer(line)

    with reporting(notify=once):
        yield


def titled(title: str) -> AbstractContextManager[None]:
    """Puts that before each task's name."""
    outer = _watchers.get()[0]
    return reporting(lambda task, done, total: outer(title + task, done, total))
