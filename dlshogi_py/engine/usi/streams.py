"""Keeps standard input and output for the protocol, so that no library can print into it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from dlshogi_py.util.cache import cache_folder
from dlshogi_py.util.files import decode_line
from dlshogi_py.util.signals import guard_standard_streams

_MAX_LINE_BYTES = 1 << 20
_MAX_LOG_BYTES = 1 << 20


def log_path() -> Path:
    return cache_folder() / "usi.log"


def _open_log() -> int:
    try:
        path = log_path()
        path.parent.mkdir(parents=True, exist_ok=True)
        full = path.exists() and path.stat().st_size > _MAX_LOG_BYTES
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | full * os.O_TRUNC, 0o600)
    except OSError:
        return os.open(os.devnull, os.O_WRONLY)


def take_streams() -> tuple[BinaryIO, BinaryIO]:
    """Private copies of stdin and stdout. Whatever else is printed goes to the log file.

    GUIs do not drain stderr, so a library that logs there would block in the end. On Windows,
    loading a library hangs while another thread waits on descriptor 0.
    """
    guard_standard_streams()
    commands, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for source, targets in ((os.open(os.devnull, os.O_RDONLY), [0]), (_open_log(), [1, 2])):
        for target in targets:
            os.dup2(source, target)
        os.close(source)
    sys.stdout = sys.stderr  # which drops its lines if the log's disk is full
    return commands, replies


def read_lines(stream: BinaryIO) -> Iterator[str]:
    """Each line is UTF-8 or CP932. Of one that is too long, only the first word is kept."""
    with suppress(OSError):
        while raw := stream.readline(_MAX_LINE_BYTES):
            rest = raw
            while len(rest) == _MAX_LINE_BYTES and not rest.endswith(b"\n"):
                raw = b"".join(raw[:100].split()[:1]) + b" (more than 1 MB)"
                rest = stream.readline(_MAX_LINE_BYTES)
            yield decode_line(raw)


class Writer:
    """Whole lines of ASCII, from any thread. GUIs disagree on every other encoding."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def __call__(self, line: str) -> None:
        data = " ".join(line.splitlines()).encode("ascii", "backslashreplace") + b"\n"
        with self._lock, suppress(OSError):  # a GUI that has gone closes stdin too, which ends us
            self._stream.write(data)
            self._stream.flush()
