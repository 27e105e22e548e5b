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
