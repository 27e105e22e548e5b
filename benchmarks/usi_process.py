"""A USI engine as a child process, driven as a GUI would: its stderr is piped and never read."""

import queue
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

OURS = (sys.executable, "-m", "dlshogi_py.engine.usi.main")


class UsiProcess:
    def __init__(self, command: Sequence[str] = OURS, cwd: Path | None = None) -> None:
        pipe = subprocess.PIPE
        self.started = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd)
        self.log: list[tuple[float, str]] = []  # every line so far, with when it came
        self._unread: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout is not None
        for raw in self.process.stdout:
            line = raw.decode("latin-1").rstrip("\r\n")
            self.log.append((time.perf_counter(), line))
            self._unread.put(line)
        self._unread.put(None)

    def send(self, *lines: str | bytes) -> None:
        assert self.process.stdin is not None
        for line in lines:
            self.process.stdin.write((line.encode() if isinstance(line, str) else line) + b"\n")
        self.process.stdin.flush()

    def until(self, prefix: str | tuple[str, ...], seconds: float = 120) -> list[str]:
        """The unread lines, up to the first that begins with `prefix`."""
        lines: list[str] = []
        deadline = time.monotonic() + seconds
        while not lines or not lines[-1].startswith(prefix):
            try:
                line = self._unread.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                raise TimeoutError(f"no {prefix} in {seconds} s; last: {lines[-3:]}") from None
            if line is None:
                raise EOFError(f"the engine ended before {prefix}; last: {lines[-3:]}")
            lines.append(line)
        return lines

    def ready(self, **options: object) -> list[str]:
        self.send(*(f"setoption name {name} value {value}" for name, value in options.items()))
        self.send("isready")
        return self.until("readyok", 1800)

    def go(self, position: str, limits: str, seconds: float = 120) -> list[str]:
        self.send(f"position {position}", f"go {limits}")
        return self.until(("bestmove", "checkmate"), seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        with suppress(OSError):  # on Windows the engine outlives its launcher until its input ends
            assert self.process.stdin is not None
            self.process.stdin.close()
        self._reader.join()
        self.process.__exit__(None, None, None)
