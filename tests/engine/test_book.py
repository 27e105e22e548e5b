import gzip
import json
import random
import struct

import cshogi
import pytest
from support.games import random_game
from support.refusals import refused
from support.searches import load_engine

from dlshogi_py import Board
from dlshogi_py.engine.book.apery import book_key
from dlshogi_py.engine.book.lookup import choose_book_move, open_book
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options import Options
from dlshogi_py.engine.player import decide
from dlshogi_py.rules.notation import parse_move

AFTER = Board.from_usi("startpos moves 7g7f 3c3d 8h2b+ 3a2b")
ENTRIES = [
    (Board(), [("2g2f", "8c8d", 30, 1), ("7g7f", "3c3d", 10, 3), ("1a1b", "none", 0, 99)]),
    (AFTER, [("B*4e", "5a5c", -100, 1), ("B*5b", "none", -3500, 50)]),
]


def db_text(entries=ENTRIES):
    lines = ["#YANEURAOU-DB2016 1.00", "// 定跡"]
    for board, moves in entries:
        lines.append(f"sfen {board.sfen()}")
        lines += [f"{move} {reply} {score} 20 {count}" for move, reply, score, count in moves]
    return "\n".join([*lines, ""])


def bin_bytes():
    rows = [
        (book_key(b), parse_move(m), n, score) for b, moves in ENTRIES for m, _, score, n in moves
    ]
    return b"".join(struct.pack("<QHHi", *row) for row in sorted(rows))


FILES = {
    "a.bin": bin_bytes(),
    "定跡 1.BIN": bin_bytes(),
    "a.db": db_text().encode(),
    "reversed.db": db_text(ENTRIES[::-1]).encode(),
    "bom.db": db_text().replace("\n", "\r\n").encode("utf-8-sig"),
    "reversed bom.db": db_text(ENTRIES[::-1]).replace("\n", "\r\n").encode("utf-8-sig"),
    "定跡.db": db_text().encode("cp932"),
    "wide.db": db_text().encode("utf-16"),
}


def pick(book, board, seed=0, **options):
    return choose_book_move(book, board, Options(options), random.Random(seed))


@pytest.mark.parametrize("name", FILES)
def test_books_as_people_have_them(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    book = open_book(tmp_path / name)
    first = pick(book, Board())
    assert (first.move, first.reply) == ("7g7f", "3c3d" if name.endswith("db") else None)
    later = pick(book, Board(AFTER.sfen().replace(" 5", " 99")))
    assert (later.move, later.reply) == ("B*4e", None)
    assert pick(book, AFTER, Min_Book_Score=-4000).move == "B*5b"
    assert pick(book, Board.from_usi("startpos moves 1g1f")) is None
    drawn = [pick(book, Board(), seed, Best_Book_Move=False).move for seed in range(400)]
    assert drawn.count("7g7f") == pytest.approx(300, abs=30)
    assert drawn.count("2g2f") == 400 - drawn.count("7g7f")


def test_keys_agree_with_cshogi():
    board, oracle = Board(), cshogi.Board()
    assert book_key(board) == 0xEEBE8EE7E1AD7E15
    for move in random_game(3, 200):
        board.push(move)
        oracle.push_usi(move)
        assert book_key(board) == oracle.book_key()


def test_keys_agree_with_dlshogi(test_data):
    with gzip.open(test_data / "vectors/positions.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            assert book_key(Board(row["sfen"])) == int(row["book_key"], 16)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", bin_bytes()[:-1], "cut off"),
        ("a.bin", db_text().encode()[:160], "not a .bin book"),
        ("a.bin", b"", "is empty"),
        ("a.db", bin_bytes(), "not a YaneuraOu book"),
        ("a.txt", b"x", "neither"),
        ("a.db", None, "cannot read"),
    ],
    ids=range(6),
)
def test_bad_books_are_refused(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with refused(message):
        open_book(tmp_path / name)


def test_the_book_is_for_play_and_not_for_analysis(tmp_path):
    (tmp_path / "a.db").write_bytes(FILES["a.db"])
    loaded = load_engine(OwnBook=True, Book_File=tmp_path / "a.db")
    played = decide(loaded, Board(), Control(nodes=5))
    assert (played.move, played.ponder, played.analysis) == ("7g7f", "3c3d", None)
    assert decide(loaded, Board(), Control(nodes=5, infinite=True)).analysis.nodes == 5


@pytest.mark.parametrize("content", [None, db_text().replace("2g2f 8c8d 30", "what ever x")])
def test_a_bad_book_is_reported_and_costs_no_game(tmp_path, content):
    if content:
        (tmp_path / "a.db").write_text(content, "utf-8")
    notes = []
    loaded = load_engine(notes=notes, OwnBook=True, Book_File=tmp_path / "a.db")
    assert decide(loaded, Board(), Control(nodes=5)).analysis.nodes == 5
    assert str(tmp_path / "a.db") in notes[-1]


def test_a_position_with_only_illegal_moves_is_reported(tmp_path):
    (tmp_path / "a.db").write_text(f"sfen {Board().sfen()}\n7g7e none\n")
    with refused("7g7e is illegal"):
        pick(open_book(tmp_path / "a.db"), Board())
