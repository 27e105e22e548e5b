"""How long work reports its progress, without knowing who is watching."""

import logging
from collections.abc import Callable

# Called with what is being done, how much of it is done, and how much there is in all.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The progress callback for when nobody is watching."""


def log_note(line: str) -> None:
    """Where the Python API's notes go unless the caller takes them."""
    logging.getLogger("dlshogi_py").warning(line)
