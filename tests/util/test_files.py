import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from dlshogi_py import UserError
from dlshogi_py.util.errors import first_line, quoted
from dlshogi_py.util.files import (
    decode_text,
    read_bytes,
    refuse_overwriting,
    whole_file,
    write_whole,
)


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new/folder/file"
    with whole_file(path) as stream:
        stream.write(b"content")
        assert not path.exists()
    assert path.read_bytes() == b"content"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), UserError)],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, fault, raised):
    path = tmp_path / "file"
    write_whole(path, b"old")
    with pytest.raises(raised), whole_file(path) as stream:
        stream.write(b"new")
        raise fault
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", ["folder", "file/inside"])
def test_a_place_that_cannot_be_written(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=f"cannot write .*{Path(name).name}: "):
        write_whole(tmp_path / name, b"content")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


@pytest.mark.skipif(sys.platform == "win32", reason="there a partial file must be a day old")
def test_the_partial_file_of_a_killed_writer_is_deleted_and_a_living_ones_is_not(tmp_path):
    script = (
        "import sys, pathlib; from dlshogi_py.util.files import whole_file\n"
        "with whole_file(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    (tmp_path / ".mine.partial").touch()
    (folder := tmp_path / f".{'0' * 32}.partial").mkdir()
    (folder / "000001.kif").touch()
    command = [sys.executable, "-c", script, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_whole(tmp_path / "b", b"")
        assert len(list(tmp_path.glob(".*.partial"))) == 2 and not folder.exists()
        writer.kill()
    write_whole(tmp_path / "b", b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.partial", "b"]


def test_without_locks_no_partial_file_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr("filelock.FileLock.acquire", Mock(side_effect=OSError("no locks")))
    (other := tmp_path / f".{'0' * 32}.partial").touch()
    write_whole(tmp_path / "a", b"")
    assert sorted(tmp_path.iterdir()) == [other, tmp_path / "a"]


def test_the_input_is_recognised_under_another_name(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).touch()
    (tmp_path / "link").hardlink_to(tmp_path / "a")
    refuse_overwriting(tmp_path / "a", tmp_path / "b")
    refuse_overwriting(tmp_path / "a", tmp_path / "new")
    with pytest.raises(UserError, match="link is the input file"):
        refuse_overwriting(tmp_path / "a", tmp_path / "link")


def test_the_size_limit(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(bytes(2**20 + 1))
    assert read_bytes(path, 2**20 + 1) == bytes(2**20 + 1)
    with pytest.raises(UserError, match="file is larger than the limit of 1 MB"):
        read_bytes(path, 2**20)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs pipes with names")
def test_a_pipe_is_read_although_it_has_no_size():
    def through_pipe(content, limit):
        reader, writer = os.pipe()
        with os.fdopen(writer, "wb") as stream:
            stream.write(content)
        with os.fdopen(reader):
            return read_bytes(Path(f"/dev/fd/{reader}"), limit)

    assert through_pipe(b"seed = 1", 8) == b"seed = 1"
    with pytest.raises(UserError, match="larger than the limit"):
        through_pipe(b"seed = 10", 8)


@pytest.mark.parametrize("name", ["missing", "", "nul\0"])
def test_what_cannot_be_read(tmp_path, name):
    with pytest.raises(UserError, match="cannot read"):
        read_bytes(tmp_path / name, 2**20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932"])
def test_encodings_of_guis_and_editors(encoding):
    assert decode_text("棋譜① a\r\n".encode(encoding), "a") == "棋譜① a\r\n"


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp", "utf-16-le", "utf-16-be"])
def test_moves_are_not_taken_for_noise(encoding):
    text = "▲７六歩△３四歩▲２六歩△８四歩\n"
    assert decode_text(text.encode(encoding), "a") == text


def test_damaged_text_is_refused():
    with pytest.raises(UserError, match=r"a\.ini is damaged, or mixes encodings"):
        decode_text(b"Threads=2 # \x81\n\n", "a.ini")


def test_big_endian_utf_16():
    assert decode_text("\ufeff棋譜".encode("utf-16-be"), "a") == "棋譜"


def test_messages_stay_on_one_short_line():
    assert first_line(RuntimeError("\n  cause \ndetail")) == "cause"
    assert first_line(OSError(2, "No such file", "name")) == "No such file"
    assert first_line(MemoryError()) == "MemoryError"
    assert quoted("a\nb") == r"'a\nb'"
    assert quoted("x" * 999) == f"'{'x' * 117}...'"
