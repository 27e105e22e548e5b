"""Real processes that are killed, or that build at once, on a FAKE of TensorRT."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.fake_tensorrt import FakeMachine
from support.models import make_network, save

from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.notes import reporting

# It says when it reaches each named step, and waits there for a line.
PROGRAM = """
import pathlib, sys
import filelock, pytest
from support.fake_tensorrt import FakeBuilder, FakeMachine
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request

def pause(name, owner, method, when):
    original = getattr(owner, method)
    def paused(self, *arguments, **keywords):
        if name in sys.argv[2:] and when(self):
            print(name, flush=True)
            input()
        return original(self, *arguments, **keywords)
    setattr(owner, method, paused)

pause("locking", filelock.FileLock, "acquire", lambda lock: ".engine" in str(lock.lock_file))
pause("building", FakeBuilder, "build_serialized_network", bool)
pause("writing", pathlib.Path, "replace", lambda path: path.suffix == ".partial" and fake.builds)
fake = FakeMachine(pytest.MonkeyPatch())
load_evaluator(sys.argv[1], Request("tensorrt", "fp16", 2, 1, 1)).close()
print("built", fake.builds)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return save(make_network(channels=4), tmp_path / "m.onnx")


@pytest.fixture
def start(model, folder):
    started = []

    def start(step):
        process = subprocess.Popen(
            [sys.executable, "-c", f"import sys; sys.path.append('.')\n{PROGRAM}", model, step],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        assert process.stdout.readline().strip() == step
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def builds(model, monkeypatch):
    fake = FakeMachine(monkeypatch)
    with reporting(notify=pytest.fail):
        load_evaluator(model, Request("tensorrt", "fp16", 2, 1, 1)).close()
    return fake.builds


@pytest.mark.slow
@pytest.mark.parametrize("step", ["building", "writing"])
def test_a_killed_build_leaves_no_engine_and_blocks_nobody(step, start, model, folder, monkeypatch):
    process = start(step)
    process.kill()
    process.wait()
    assert not list(folder.glob("*.engine"))
    assert [builds(model, monkeypatch), builds(model, monkeypatch)] == [1, 0]
    assert not list(folder.glob("*.partial"))


@pytest.mark.slow
def test_any_write_clears_a_dead_writers_file_and_no_other(start, folder):
    process = start("writing")
    (partial,) = folder.glob("*.partial")
    (folder / "download.partial").touch()
    Entry("other", {}).write(b"")
    assert partial.exists()
    process.kill()
    process.wait()
    Entry("other", {}).write(b"")
    assert [path.name for path in folder.glob("*.partial")] == ["download.partial"]


@pytest.mark.slow
def test_two_processes_at_once_build_one_engine(start, model, folder, monkeypatch):
    first, second = start("building"), start("locking")
    print(file=second.stdin, flush=True)  # it has found no engine, and now meets the lock
    assert first.communicate("\n")[0].split() == ["built", "1"]
    assert second.communicate()[0].split() == ["built", "0"]
    assert len(list(folder.glob("*.engine"))) == 1 and not list(folder.glob("*.partial"))
    assert builds(model, monkeypatch) == 0
