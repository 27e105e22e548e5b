import os

import pytest
from support import release


@pytest.fixture(scope="session")
def promised():
    return release.promised()


@pytest.fixture
def old_folder(tmp_path, monkeypatch):
    """Work in a copy of the files that release 0.2 wrote."""
    release.copy_files(release.RECORDED / "files", tmp_path, release.FOLDER_MARK, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def two_cores():
    """A match goes on only with as many games at a time, and threads, as it began with."""
    if not hasattr(os, "sched_setaffinity") or len(cores := os.sched_getaffinity(0)) < 2:
        pytest.skip("the stored matches began on two cores")
    os.sched_setaffinity(0, sorted(cores)[:2])
    yield
    os.sched_setaffinity(0, cores)
