import os
from pathlib import Path

import pytest
from hypothesis import settings

# The import also turns the runtimes' telemetry off, before a test imports them.
from dlshogi_py.util.notes import reporting

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of outside files: vectors, models, games."""
    folder = os.environ.get("DLSHOGI_PY_TEST_DATA")
    if not folder:
        pytest.skip("DLSHOGI_PY_TEST_DATA is not set")
    assert Path(folder).is_dir(), f"DLSHOGI_PY_TEST_DATA={folder} is not a folder"
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLSHOGI_PY_CACHE", str(folder))
        patch.setenv("LC_MESSAGES", "C")  # or a Japanese locale would change the output
        patch.setenv("DLSHOGI_PY_AMX", "0")  # or the candidates would differ by the CPU
        yield folder


@pytest.fixture
def two_cores():
    """A match goes on only with as many games at a time, and threads, as it began with."""
    if not hasattr(os, "sched_setaffinity") or len(cores := os.sched_getaffinity(0)) < 2:
        pytest.skip("the stored matches began on two cores")
    os.sched_setaffinity(0, sorted(cores)[:2])
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def notes():
    """All that this thread is told during the test."""
    with reporting(notify=(told := []).append):
        yield told
