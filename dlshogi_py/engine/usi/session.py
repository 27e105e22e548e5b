"""Reads commands, and never waits: signals act at once, and the rest queue for the worker.

A `go` has its own Control from the moment it is read. So a `stop` cannot overtake the `go` that
it is meant for, nor reach a later one.
"""

import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.usi.commands import Job, parse_clock, parse_go
from dlshogi_py.engine.usi.replies import identity
from dlshogi_py.engine.usi.worker import Worker
from dlshogi_py.util.errors import UserError, quoted

# GUIs kill an engine about five seconds after `quit`.
QUIT_SECONDS = 3.0


class Session:
    def __init__(
        self,
        write: Callable[[str], None],
        defaults: Options,
        notes: Sequence[str] = (),
        *,
        driven: bool = False,
    ) -> None:
        self._write, self._defaults = write, defaults
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._worker = Worker(write, defaults, notes, driven=driven)
        self._open: list[Job] = []

    def run(self, lines: Iterable[str]) -> None:
        """Serve until `quit` or the end of input. Long work may still be running afterwards."""
        thread = threading.Thread(target=self._work, name="usi-worker", daemon=True)
        thread.start()
        with suppress(KeyboardInterrupt):
            for line in map(str.strip, lines):
                if line.split(maxsplit=1)[:1] == ["quit"]:
                    break
                if line:
                    self._read(line)
        self._stop()
        self._jobs.put(None)
        thread.join(QUIT_SECONDS)

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            self._worker.guarded(job)
        self._worker.guarded(self._worker.close)

    def _read(self, line: str) -> None:
        command, *words = line.split()
        worker = self._worker
        self._open = [job for job in self._open if not job.answered]
        if command == "usi":
            for reply in identity(self._defaults):
                self._write(reply)
        elif command == "isready":
            if not any(job.take_ping() for job in self._open):
                self._jobs.put(worker.get_ready)
        elif command == "setoption":
            self._jobs.put(partial(worker.set_option, line))
        elif command == "position":
            self._jobs.put(partial(worker.set_position, line))
        elif command == "go":
            self._go(Job(parse_go(words)))
        elif command == "ponderhit":
            self._ponderhit(words)
        elif command in ("stop", "gameover", "usinewgame"):
            self._stop()
        else:
            worker.say(f"error: unknown command {quoted(command)}")

    def _go(self, job: Job) -> None:
        for earlier in self._open:
            if earlier.endless:
                earlier.go.control.stop()
        self._open.append(job)
        self._jobs.put(partial(self._worker.go, job))

    def _ponderhit(self, words: list[str]) -> None:
        clock = None
        try:
            clock = parse_clock(words)
        except UserError as error:
            self._worker.say(f"error: ponderhit: {error}")
        for job in self._open:
            job.go.control.ponderhit(clock)

    def _stop(self) -> None:
        for job in self._open:
            job.go.control.stop()
