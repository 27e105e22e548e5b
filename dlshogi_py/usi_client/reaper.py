"""Sees that no engine outlives its match, even if the match is killed.

A small process is told of each engine through a pipe. The system closes that pipe however the
match ends, and then it ends the engines that are left, with whatever they have started.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, Self


def in_own_group() -> dict[str, Any]:
    """Popen's arguments for a child that Ctrl-C does not reach, and `end_group` can end whole."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def end_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


class Reaper:
    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", __file__]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, **in_own_group()
        )
        self._lock = threading.Lock()

    def tell(self, pid: int, *, alive: bool) -> None:
        assert self._process.stdin is not None
        with self._lock:
            try:
                self._process.stdin.write(f"{pid} {int(alive)}\n".encode())
            except (OSError, ValueError):  # the match is over already
                if alive:
                    end_group(pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._process.communicate()


if __name__ == "__main__":
    states = {int(pid): flag == "1" for pid, flag in map(str.split, sys.stdin)}
    for engine, is_alive in states.items():
        if is_alive:
            end_group(engine)
