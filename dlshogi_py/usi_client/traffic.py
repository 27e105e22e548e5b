"""The lines that engines are sent and send, with their times."""

from collections import deque
from datetime import datetime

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
