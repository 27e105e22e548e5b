"""Keeps a signal, or a closed standard stream, from losing work or ending in a traceback."""

import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from dlshogi_py.util.errors import UserError, first_line


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event; a second Ctrl-C interrupts."""
    asked = threading.Event()

    def handle(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    usual = (signal.default_int_handler, signal.SIG_DFL)  # a host program's handlers stay
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [
        n for n in (signal.SIGINT, signal.SIGTERM) if in_main and signal.getsignal(n) in usual
    ]
    before = [signal.signal(number, handle) for number in numbers]
    try:
        yield asked
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def endings_as_interrupts() -> Iterator[None]:
    """For a command: the first SIGTERM or SIGHUP acts as Ctrl-C does, so that it can save."""
    wanted = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in wanted if in_main and signal.getsignal(n) == signal.SIG_DFL]

    def handle(*_: object) -> None:
        for number in numbers:  # a closing terminal sends more than one
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class _Output(io.FileIO):
    """Only the first failure is raised, so that the flush at exit succeeds."""

    def __init__(self, descriptor: int, *, essential: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._report_failure = essential

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            report, self._report_failure = self._report_failure, False
            if not report:
                return len(data)
            if isinstance(error, BrokenPipeError):  # as after `| head`, which needs no message
                raise
            if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for the same
                raise BrokenPipeError(errno.EPIPE, "the reader has gone") from error
            raise UserError(f"cannot write to standard output: {first_line(error)}") from error


def guard_standard_streams() -> None:
    """For a program's start. Losing a result is an error; losing a note or a log line is not."""
    # A closed stream's number would go to the next file opened, and libraries would print into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = _guarded(sys.stdout, 1, essential=True)
    sys.stderr = _guarded(sys.stderr, 2, essential=False)


def _guarded(stream: TextIO | None, descriptor: int, *, essential: bool) -> TextIO:
    # File names may be in any script, whatever the stream's encoding can hold.
    if isinstance(stream, io.TextIOWrapper) and stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream  # a Windows console needs Python's own class
    output = io.BufferedWriter(_Output(descriptor, essential=essential))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(output, encoding, "backslashreplace", line_buffering=True)
