"""One USI engine as a child process, which may crash, hang or flood its output at any time."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from dlshogi_py.engine.identity import DRIVEN_VARIABLE
from dlshogi_py.usi_client.reaper import Reaper, end_group, start_process
from dlshogi_py.usi_client.reports import Findings, Reports
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import decode_line

_MAX_LINE_BYTES = 1 << 16
_MAX_BYTES_A_SECOND = 1 << 20  # on average since the last command, after a first 16 MB
_FREE_BYTES = 16 << 20
_KEPT = (b"usiok", b"readyok", b"bestmove", b"id name", b"option name")
_MAX_KEPT_LINES = 1000


class EngineFault(Exception):
    def __init__(self, cause: Literal["crash", "hang", "flood"]) -> None:
        self.cause = cause


@dataclass(frozen=True)
class Reply:
    words: list[str]
    when: float  # taken by the reading thread, so a busy referee costs the engine no time
    found: Findings = field(default_factory=Findings)


class Client:
    def __init__(
        self, spec: EngineSpec, reaper: Reaper, log: Callable[[str], None] | None = None
    ) -> None:
        """`log` gets each line, after `>` if it is sent and `<` if it is received."""
        self._log = log
        pipe = subprocess.PIPE
        try:
            self._process = start_process(
                spec.command,
                cwd=spec.folder,
                env=os.environ | {DRIVEN_VARIABLE: "1"},
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise UserError(f"cannot start {spec.command[0]}: {first_line(error)}") from error
        reaper.tell(self._process.pid, alive=True)
        self._reaper = reaper
        self._remarks: deque[str] = deque(maxlen=_MAX_KEPT_LINES)
        self.last_line = b""
        self._reports = Reports()
        self._bytes, self._since = 0, time.monotonic()
        # Not SimpleQueue, whose `get` waits for ever if a signal outlasts its time-out.
        self._replies: queue.Queue[Reply | EngineFault] = queue.Queue()
        self._commands: queue.Queue[str | None] = queue.Queue()
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def send(self, *lines: str) -> None:
        self._bytes, self._since = 0, time.monotonic()
        for line in lines:
            if self._log is not None:
                self._log(f"> {line}")
        self._commands.put("".join(f"{line}\n" for line in lines))

    def receive(self, deadline: float) -> Reply | None:
        """The next line that matters; None if there is none by `deadline`."""
        try:
            reply = self._replies.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            return None
        if isinstance(reply, EngineFault):
            self._replies.put(reply)
            raise reply
        return reply

    def wait_for(self, word: str, deadline: float) -> Reply | None:
        while (reply := self.receive(deadline)) is not None and reply.words[0] != word:
            pass
        return reply

    def take_remarks(self) -> list[str]:
        """Its `info string` lines since the last call, or the latest of them if there are many."""
        return [self._remarks.popleft() for _ in range(len(self._remarks))]

    def close(self, patience: float = 0.0) -> None:
        self.send("quit")
        self._commands.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        end_group(self._process.pid)
        self._reaper.tell(self._process.pid, alive=False)
        self._process.wait()

    def _write(self) -> None:
        # In a thread, because an engine that stops reading would block the writer.
        if sys.platform != "win32":  # or a dead engine would kill a host that has SIGPIPE on
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as stream:
            for text in iter(self._commands.get, None):
                stream.write(text.encode("utf-8", "surrogateescape"))
                stream.flush()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream:
            while line := stream.readline(_MAX_LINE_BYTES):
                self._bytes += len(line) + 64  # short lines cost time too
                allowed = _FREE_BYTES + _MAX_BYTES_A_SECOND * (time.monotonic() - self._since)
                backlog = self._replies.qsize() > _MAX_KEPT_LINES
                if self._bytes > allowed or len(line) == _MAX_LINE_BYTES or backlog:
                    self._replies.put(EngineFault("flood"))
                    return
                self._note(line.strip())
        self._replies.put(EngineFault("crash"))

    def _note(self, line: bytes) -> None:
        self.last_line = line or self.last_line
        if self._log is not None:
            self._log(f"< {decode_line(line)}")
        if line.startswith(b"info string"):
            self._remarks.append(decode_line(line[12:]))
        elif line.startswith(b"info"):
            self._reports.add(line)
        elif line.startswith(_KEPT):
            words, now = decode_line(line).split(), time.monotonic()
            self._replies.put(Reply(words, now, self._reports.findings("".join(words[1:2]))))
            self._reports = Reports()


_MAX_LINES, _MAX_LENGTH = 100_000, 4000  # so that a flood cannot fill the memory or the disk


class Traffic:
    """Any thread may add to it. Past the limit, the oldest lines are dropped."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_MAX_LINES)

    def add(self, who: str, line: str) -> None:
        now = datetime.now().isoformat(" ", "milliseconds")
        self._lines.append(f"{now} {who} {' '.join(line[:_MAX_LENGTH].splitlines())}\n")

    def take(self) -> str:
        return "".join([self._lines.popleft() for _ in range(len(self._lines))])
