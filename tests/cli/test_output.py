import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dlshogi_py.cli.output import progress_lines

needs_a_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
FULL = "error: cannot write to standard output: No space left on device\n"


@pytest.mark.slow
@needs_a_full_device
@pytest.mark.parametrize(
    ("command", "status", "out", "err"),
    [
        ("perft 1 >/dev/full", 2, "", FULL),
        ("--help >/dev/full", 2, "", FULL),
        ("perft 1 >/dev/full 2>&1", 2, "", ""),
        ("perft deep 2>/dev/full", 2, "", ""),
        ("perft deep 2>&-", 2, "", ""),
        ("perft 1 <&- >&- 2>&-", 0, "", ""),
        ("perft 1 2>/dev/full", 0, "30", ""),
        ("usi <&-", 0, "", ""),
        ("usi >&-", 0, "", ""),
        ("usi >/dev/full", 0, "", ""),
        ("usi 2>&-", 0, "usiok", ""),
    ],
)
def test_closed_and_full_streams(command, status, out, err):
    line = f"{shlex.quote(sys.executable)} -m dlshogi_py {command}"
    done = subprocess.run(line, shell=True, input="usi\nquit\n", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, err)
    assert out in done.stdout and bool(out) == bool(done.stdout)


def test_a_reader_that_has_gone_gets_no_message():
    command = [sys.executable, "-c", "input(); from dlshogi_py.cli.main import main; main()"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "perft", "1"], **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


def test_a_file_gets_a_line_of_progress_now_and_then(capsys):
    update = progress_lines(iter([0, 1, 29, 31, 60, 62, 100]).__next__)
    for done in range(1, 6):
        update("playing", done, 8)
    update("waiting", 0, 0)
    assert capsys.readouterr() == ("", "playing (37%)\nplaying (62%)\nwaiting\n")
