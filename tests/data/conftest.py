import pytest

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import refuse


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes under a name, and gives the games in it."""

    def read(name, text, reject=refuse):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return [record for *_, record in iter_records(tmp_path / name, reject)]

    return read
