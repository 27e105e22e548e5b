import threading
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
from support.models import make_network, save, some_hcps
from support.refusals import refused

from dlshogi_py import bundled
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.notes import reporting


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(kind="engine", **key):
    return Entry(kind, key)


def test_the_key_and_the_kind_name_the_file(folder):
    assert entry(a=1, b=2).path == entry(b=2, a=1).path
    assert len({entry(a=1).path, entry(a=2).path, entry(b=1).path, entry("int8", a=1).path}) == 4
    assert entry().path.parent == folder


def test_content_is_made_once():
    assert entry().fetch(lambda: b"first", bytes.upper) == b"FIRST"
    assert entry().fetch(lambda: b"second", bytes.upper) == b"FIRST"


@pytest.mark.parametrize("spoil", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_corrupt_entry_is_made_again(spoil):
    entry().write(b"old")
    entry().path.write_bytes(spoil(entry().path.read_bytes()))
    assert entry().fetch(lambda: b"new", bytes) == b"new" == entry().read()


def test_what_does_not_load_is_not_kept():
    with refused("the new engine file does not load"):
        entry().fetch(lambda: b"bad", lambda content: None)
    assert not entry().path.exists()


def test_an_interrupted_build_leaves_the_entry_free():
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        entry().fetch(interrupted, bytes)
    with filelock.FileLock(f"{entry().path}.lock", blocking=False):
        assert entry().read() is None


def test_two_builds_at_once_make_one():
    started = threading.Event()

    def first():
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(f"{entry().path}.lock").acquire(blocking=False)
        started.set()
        return b"first"

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(lambda: started.wait(60) and entry().fetch(lambda: b"second", bytes))
        assert entry().fetch(first, bytes) == waiting.result() == b"first"


def test_a_folder_that_cannot_be_written_costs_only_a_note(folder, notes):
    folder.write_text("a file in the folder's place stops even root")
    assert entry().fetch(lambda: b"made", bytes) == b"made"
    assert str(folder) in notes[-1] and "going on without the cache" in notes[-1]


@pytest.mark.slow
def test_int8_is_calibrated_once_for_a_model_and_its_positions(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "POSITIONS", tmp_path / "positions.hcp")
    bundled.POSITIONS.write_bytes(some_hcps().tobytes())
    path = save(make_network(channels=4), tmp_path / "m.onnx")

    def calibrates():
        tasks = []
        request = Request("onnxruntime", "int8", threads=1)
        with reporting(lambda *x: tasks.append(x)):
            assert load_evaluator(path, request).info.precision == "int8"
        return bool(tasks)

    assert calibrates() and not calibrates()
    next(folder.glob("*.int8")).write_bytes(b"damaged")
    assert calibrates()
    save(make_network(channels=4, seed=1), path)
    assert calibrates()
    bundled.POSITIONS.write_bytes(some_hcps()[:50].tobytes())
    assert calibrates() and not calibrates()
