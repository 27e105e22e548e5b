"""Sees that no engine outlives its match, even if the match is killed.

A small process is told of each engine through a pipe. The system closes that pipe however the
match ends, and then it ends the engines that are left, with whatever they have started.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

# A fork while a process is being started would copy pipes that the start then waits on.
_no_fork = threading.Lock()
_pipes: set[int] = set()  # the writing ends of the reapers' pipes


def _after_fork_in_child() -> None:
    """With a copy of a pipe in a host program's fork, its reaper would never see it close."""
    for pipe in _pipes:
        os.close(pipe)
    _pipes.clear()
    _no_fork.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_no_fork.acquire,
        after_in_parent=_no_fork.release,
        after_in_child=_after_fork_in_child,
    )


def start_process(command: Sequence[str], **arguments: Any) -> subprocess.Popen[bytes]:
    """In a group of its own, which Ctrl-C does not reach, and `end_group` can end whole."""
    if sys.platform == "win32":
        arguments["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    with _no_fork:
        return subprocess.Popen(command, start_new_session=True, **arguments)


def end_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


class Reaper:
    def __init__(self) -> None:
        with _no_fork:
            # This process keeps the reading end too, so that no write can raise SIGPIPE.
            self._reading, self._writing = os.pipe()
            _pipes.add(self._writing)
        quiet, self._open = subprocess.DEVNULL, True
        command = [sys.executable, "-I", "-S", __file__]
        self._process = start_process(command, stdin=self._reading, stdout=quiet, stderr=quiet)

    def tell(self, pid: int, *, alive: bool) -> None:
        with _no_fork:
            if self._open and self._writing in _pipes:
                os.write(self._writing, f"{pid} {int(alive)}\n".encode())
            elif alive:  # the match is over already
                end_group(pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _no_fork:
            self._open = False
            if self._writing in _pipes:
                _pipes.remove(self._writing)
                os.close(self._writing)
        os.close(self._reading)
        self._process.wait()


if __name__ == "__main__":
    states = {int(pid): flag == "1" for pid, flag in map(str.split, sys.stdin)}
    for engine, is_alive in states.items():
        if is_alive:
            end_group(engine)
