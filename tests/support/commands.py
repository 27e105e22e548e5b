"""Runs commands as a user does, in the current folder."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from dlshogi_py.cli.main import run


class Ran(NamedTuple):
    status: int
    out: str
    notes: str


def command(line):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run(shlex.split(line))
    return Ran(status, out.getvalue(), err.getvalue())


def result(line):
    """What it prints with --json."""
    ran = command(f"{line} --json")
    assert ran.status == 0, ran.notes
    return json.loads(ran.out)


def refusal(line):
    """Its one line of error."""
    ran = command(line)
    assert ran.status == 2 and ran.notes.splitlines()[-1].startswith("error: "), ran
    return ran.notes.splitlines()[-1]
