import pytest
from support import release


@pytest.fixture
def old_folder(tmp_path, monkeypatch):
    release.enter_stored("release_0_2", tmp_path, monkeypatch)
