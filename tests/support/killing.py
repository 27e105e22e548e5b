"""Runs a command in a process of its own, which is killed as it writes a given file."""

import multiprocessing
import os
import signal
from collections import Counter
from unittest import mock

from support.commands import result

# Each process is forked from one that has these, since importing them takes most of a small run.
_PROCESSES = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_PRELOADED = ("torch._dynamo", "onnxscript", "torch.utils.tensorboard", "matplotlib.figure")
_OURS = ("cli.main", "training.loop.run", "training.trainer", "study.compare")
# So that a small run saves as often as a long one.
_SAVE_TIMERS = (
    "dlshogi_py.training.trainer.SAVE_SECONDS",
    "dlshogi_py.generate.labelling.run.SAVE_SECONDS",
    "dlshogi_py.generate.book.grow._SAVE_SECONDS",
)


def _child(line, point, pipe):
    replace, counts = os.replace, Counter()

    def passing(moment):
        counts[moment] += 1
        if point == (moment if counts[moment] == 1 else f"{moment} #{counts[moment]}"):
            os.kill(os.getpid(), signal.SIGKILL)

    def watched_replace(source, target):
        passing(f"before {os.path.relpath(target)}")
        replace(source, target)
        passing(f"after {os.path.relpath(target)}")

    os.replace = watched_replace  # every file is put in place by this
    for timer in _SAVE_TIMERS:
        mock.patch(timer, -1).start()
    pipe.send(result(line))


def _run(line, point):
    _PROCESSES.set_forkserver_preload([*_PRELOADED, *(f"dlshogi_py.{x}" for x in _OURS)])
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_child, args=(line, point, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        process.join()
        return process.exitcode
    finally:
        process.kill()
        process.join()


def finish(line):
    """What it prints with --json."""
    printed = _run(line, None)
    assert isinstance(printed, dict), f"exit status {printed}"
    return printed


def kill(line, point):
    """`point` is such as `before run/last.pt`, or `after run/last.pt #2` for its second writing."""
    assert _run(line, point) == -signal.SIGKILL, f"it was not killed {point}"
