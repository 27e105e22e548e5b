"""Lets long work finish what it is doing when it is asked to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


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
