"""`--openings` takes what `convert` reads."""

import gzip
import lzma
import zipfile

import pytest
from support.games import hcpe3_game, hcpe_records, random_game

from dlshogi_py import Board, UserError
from dlshogi_py.arena import openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.util.notes import reporting

MOVES = random_game(0, 30)
LINE = f"position startpos moves {' '.join(MOVES)} resign\n".encode()


def read(path, notify=pytest.fail):
    with reporting(notify=notify):
        found = openings.read_openings(path, 9, 0, GameRules())
    return sorted(Board.from_usi(text).moves for text in found)


@pytest.mark.parametrize(
    ("name", "content", "plies"),
    [
        ("a.sfen.gz", gzip.compress(LINE), 30),
        ("a.txt.xz", lzma.compress(LINE), 30),
        ("a.hcpe3.xz", lzma.compress(hcpe3_game(MOVES)), 24),
        ("a.hcpe", hcpe_records(MOVES), 24),
        ("a.data", hcpe3_game(MOVES), 24),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_binary_and_archived_files(tmp_path, name, content, plies):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == read(tmp_path) == [MOVES[:plies]]
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr(name, content)
    assert read(tmp_path / "b.zip") == [MOVES[:plies]]


def test_of_a_training_file_only_the_first_games_that_are_not_over(tmp_path, monkeypatch):
    monkeypatch.setattr(openings, "_TRAINING_GAMES", 2)
    mate = hcpe3_game(["G*5b"], "4k4/9/4P4/9/9/9/9/9/4K4 b G 1")
    (tmp_path / "a.hcpe3").write_bytes(mate + hcpe3_game(MOVES[:2]) + hcpe3_game(MOVES[:3]))
    notes = []
    assert read(tmp_path / "a.hcpe3", notes.append) == [MOVES[:2]]
    assert notes == [f"the openings come from the first 2 games of {tmp_path / 'a.hcpe3'}"]


@pytest.mark.parametrize("name", ["a.txt", "a.sfen", "a.kif", "a.csa", "a.jkf", "a.hcpe"])
def test_no_message_prints_binary(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(1, 256)) * 9)
    with pytest.raises(UserError) as refusal:
        read(tmp_path / name)
    assert str(refusal.value).isascii() and "\\x" not in str(refusal.value)
