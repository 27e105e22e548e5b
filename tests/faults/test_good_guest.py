"""The library does not hang or kill the program that hosts it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and forks")
START = """
import os, signal, sys, time
from dlshogi_py import Board, Network, UserError, play_match
def match(other=sys.argv[1], **settings):
    return play_match(sys.argv[1], other, games=2, nodes=1, openings="start.txt", **settings)
"""


def output_of(program, *arguments):
    words = [sys.executable, "-P", "-c", START + program, *arguments]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, timeout=40, check=True).stdout


@pytest.mark.slow
def test_a_signal_handler_that_outlasts_a_time_out(fake):
    program = """
turns = []
signal.signal(signal.SIGALRM, lambda *_: time.sleep(0.6))
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.8)
slow = sys.argv[1] + " option.Vice=stall"
print(match(slow, timeout=4, progress=lambda *_: turns.append(1))["endings"], len(turns) > 6)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    assert output_of(program, fake) == "{'hang': 2} True\n"


@pytest.mark.slow
def test_a_fork_during_a_match(scripted):
    program = """
children = []
def fork(task, done, total):
    if done and not children:
        children.append(os.fork())
        if children == [0]:
            os.close(1)
            time.sleep(45)
            os._exit(0)
print(match(progress=fork)["games"])
os.kill(children[0], signal.SIGKILL)
"""
    assert output_of(program, scripted("plain")) == "2\n"


@pytest.mark.slow
def test_an_engine_that_crashes_while_sigpipe_is_on(fake):
    program = """
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
print(match(sys.argv[1] + " option.Vice=crash")["endings"])
"""
    assert output_of(program, fake) == "{'crash': 2}\n"


@pytest.mark.slow
def test_openvino_in_a_fork():
    pytest.importorskip("openvino")
    program = """
network = Network(backend="openvino", precision="fp32")
if os.fork() == 0:
    signal.alarm(10)
    for use in (lambda: network.evaluate([Board()]), lambda: Network(None, "openvino", "fp32")):
        try:
            use()
        except UserError as error:
            print("fork" in str(error), flush=True)
    os._exit(0)
os.wait()
"""
    assert output_of(program, "") == "True\nTrue\n"
