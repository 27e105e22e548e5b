"""Start-up with a fake loader that is noisy, slow or broken."""

import sys

import pytest
from usi_process import UsiProcess

FAKE = """
import os, time
from dlshogi_py.engine import resources
from dlshogi_py.engine.usi import main, session
from dlshogi_py.engine.usi import replies as heartbeat
from dlshogi_py.inference.fake import FakeEvaluator

def load(model, request):
    {body}
    return FakeEvaluator()

resources.load_evaluator = load
heartbeat.INTERVAL_SECONDS = session.QUIT_SECONDS = 0.05
main.main()
"""


def engine_whose_loader_does(body):
    return UsiProcess([sys.executable, "-c", FAKE.format(body=body)])


@pytest.mark.slow
def test_a_librarys_noise_goes_to_the_log(private_cache):
    with engine_whose_loader_does(
        "[os.write(fd, b'noise\\n' * 50_000) for fd in (1, 2)]"
    ) as engine:
        assert all(line.startswith("info string") for line in engine.ready()[:-1])
    assert (private_cache / "usi.log").read_bytes().count(b"noise") == 100_000


@pytest.mark.slow
def test_a_long_load_shows_progress_and_honours_quit():
    with engine_whose_loader_does(
        "from dlshogi_py.util import notes; notes.progress('building', 1, 4); time.sleep(3600)"
    ) as engine:
        engine.send("isready")
        engine.until("info string building, 25%")
        engine.until("info string building, 25%")
        engine.send("quit")
        assert engine.process.wait(30) == 0


@pytest.mark.slow
def test_an_unforeseen_fault_is_one_line_with_its_traceback_in_the_log(private_cache):
    with engine_whose_loader_does("raise KeyError('surprise')") as engine:
        assert "KeyError: 'surprise'; see" in engine.ready()[-2]
        assert engine.go("startpos", "nodes 1")[-1] == "bestmove resign"
    assert "Traceback" in (private_cache / "usi.log").read_text()
