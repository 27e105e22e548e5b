import os

import pytest
from support.games import hcpe3_game, hcpe_records, random_game
from support.refusals import refused

from dlshogi_py.data import store
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.readers import read_samples


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(random_game(0, 20)))
    (tmp_path / "b.hcpe").write_bytes(hcpe_records(random_game(1, 9)))
    return lambda: sorted((tmp_path / "cache/samples").glob("*.samples"))


def opened(*paths):
    return Dataset(paths)


def test_it_holds_the_samples_and_unpacks_them_once(tmp_path, cache, monkeypatch):
    files = tmp_path / "a.hcpe3", tmp_path / "b.hcpe"
    first, expected = opened(*files), read_samples(files)
    assert first.parts[0].samples.positions.tobytes() == expected.positions.tobytes()
    assert first.parts[0].samples.candidates.tobytes() == expected.candidates.tobytes()
    monkeypatch.setattr(store, "iter_samples", None)
    assert opened(tmp_path / "*.hcpe*").digest == first.digest


def test_a_changed_file_is_unpacked_again(tmp_path, cache):
    path = tmp_path / "b.hcpe"
    before, status = opened(path).digest, path.stat()
    path.write_bytes(hcpe_records(random_game(2, 9)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 100))  # Windows' step
    assert opened(path).digest != before
    assert len(cache()) == 1


@pytest.mark.parametrize("kept", [0, 5, 100, -1, None])
def test_a_damaged_or_older_entry_is_made_again(tmp_path, cache, monkeypatch, kept):
    digest = opened(tmp_path / "a.hcpe3").digest
    (entry,) = cache()
    if kept is None:
        monkeypatch.setattr(store, "VERSION", store.VERSION + 1)
    entry.write_bytes(spoilt := entry.read_bytes()[:kept])
    assert opened(tmp_path / "a.hcpe3").digest == digest
    assert entry.read_bytes() != spoilt


def test_an_entry_with_one_wrong_byte_anywhere_is_made_again(tmp_path, cache):
    opened(tmp_path / "a.hcpe3")
    (entry,) = cache()
    sound = entry.read_bytes()
    places = [*range(0, len(sound), len(sound) // 20), sound.index(b'"width": ') + 9, -1]
    for place in places:
        damaged = bytearray(sound)
        damaged[place] ^= 1
        entry.write_bytes(damaged)
        opened(tmp_path / "a.hcpe3")
        assert entry.read_bytes() == sound, place


def test_entries_of_deleted_files_go(tmp_path, cache):
    opened(tmp_path / "a.hcpe3")
    old = cache()
    (tmp_path / "a.hcpe3").unlink()
    opened(tmp_path / "b.hcpe")
    assert len(cache()) == 1 and cache() != old


def test_a_folder_that_grows_keeps_one_entry(tmp_path, cache):
    opened(tmp_path / "a.hcpe3")
    opened(tmp_path / "*.hcpe*")
    (both,) = cache()
    opened(tmp_path / "b.hcpe")
    assert len(cache()) == 2 and both in cache()


def test_an_unwritable_cache_names_the_remedy(tmp_path, cache):
    (tmp_path / "cache").write_text("")
    with refused("set DLSHOGI_PY_CACHE"):
        opened(tmp_path / "a.hcpe3")
