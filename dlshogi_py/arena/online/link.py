"""The connection to a CSA server: whole lines, deadlines, and keeping it alive."""

import socket
import time
from collections import deque
from collections.abc import Callable

from dlshogi_py.util.errors import UserError, first_line, quoted
from dlshogi_py.util.files import decode_line

ANSWER_SECONDS = 60.0  # for whatever a server should answer at once
KEEP_ALIVE_SECONDS = 40.0  # the protocol allows an empty line at most every 30
_MAX_LINE_BYTES = 1 << 14
_MAX_IDLE_LINES = 1000  # empty lines and comments that come within a second of each other
_LEAST_SECRET = 4  # characters; hiding a shorter part of a password would garble every line


class Dropped(Exception):
    """The connection failed or was closed. Another may work."""


def printable(text: str) -> str:
    """Without anything that a terminal obeys."""
    return "".join(x if x.isprintable() else " " for x in text)


class Link:
    def __init__(self, host: str, port: int, password: str, log: Callable[[str], None]) -> None:
        """Only text that `hide` has gone through may be shown or stored."""
        self._log = log
        # shogi-server's passwords are GAME,SECRET.
        secret = password.partition(",")[2]
        self._secrets = [password, *[secret] * (len(secret) >= _LEAST_SECRET)]
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._idle_lines, self._idle_at = 0, 0.0
        try:
            self._socket = socket.create_connection((host, port), ANSWER_SECONDS)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, UnicodeError) as error:
            raise Dropped(f"cannot connect to {host}:{port}: {first_line(error)}") from error
        self._sent_at = time.monotonic()

    def close(self) -> None:
        self._socket.close()

    def hide(self, text: str) -> str:
        """Without the password, which a server may echo."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return printable(text)

    def unexpected(self, line: str, wanted: str) -> UserError:
        return UserError(f"the server sent {quoted(self.hide(line))} in place of {wanted}")

    def send(self, line: str) -> None:
        self._log(f"> {self.hide(line)}")
        self._sent_at = time.monotonic()
        try:
            self._socket.settimeout(ANSWER_SECONDS)
            self._socket.sendall(f"{line}\n".encode())
        except OSError as error:
            raise Dropped(f"the connection failed: {first_line(error)}") from error

    def receive(self, seconds: float) -> str | None:
        """The next line that is not empty or a comment; None if there is none in time."""
        deadline = time.monotonic() + seconds
        while True:
            while self._lines:
                raw = self._lines.popleft().strip()
                line = decode_line(raw)
                self._log(f"< {self.hide(line)}")
                if line and not line.startswith(("'", "##")):
                    return line
                self._count_idle_line()
            if time.monotonic() >= self._sent_at + KEEP_ALIVE_SECONDS:
                self.send("")
            until = min(deadline, self._sent_at + KEEP_ALIVE_SECONDS)
            self._read(until - time.monotonic())
            if not self._lines and time.monotonic() >= deadline:
                return None

    def expect(self, what: str, seconds: float | None = None) -> str:
        seconds = ANSWER_SECONDS if seconds is None else seconds
        if (line := self.receive(seconds)) is None:
            raise UserError(f"the server has been silent for {seconds:g} s, and owes {what}")
        return line

    def _count_idle_line(self) -> None:
        now = time.monotonic()
        self._idle_lines = self._idle_lines * (now < self._idle_at + 1) + 1
        self._idle_at = now
        if self._idle_lines > _MAX_IDLE_LINES:
            raise UserError("the server sends empty lines or comments without end")

    def _read(self, seconds: float) -> None:
        try:
            # Windows delivers Ctrl-C only between waits, so they are short.
            self._socket.settimeout(min(max(seconds, 0), 0.5))
            data = self._socket.recv(_MAX_LINE_BYTES)
        except (TimeoutError, BlockingIOError):
            return
        except OSError as error:
            raise Dropped(f"the connection failed: {first_line(error)}") from error
        if not data and not self._partial:
            raise Dropped("the server closed the connection")
        # A line that the close has cut short could read as another, such as T1 for T12.
        *lines, self._partial = (self._partial + data).split(b"\n") if data else [b""]
        self._lines.extend(lines)
        if len(self._partial) > _MAX_LINE_BYTES:
            raise UserError(f"the server sent a line of over {_MAX_LINE_BYTES >> 10} KB")
