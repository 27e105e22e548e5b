import codecs
import gzip
import json
import random
import re
import struct
from pathlib import Path

import cshogi
import pytest
from support.games import random_game
from support.refusals import refused
from support.searches import load_engine

from dlshogi_py import Board
from dlshogi_py.engine.book import yaneuraou
from dlshogi_py.engine.book.apery import book_key
from dlshogi_py.engine.book.base import BookMove
from dlshogi_py.engine.book.lookup import choose_book_move, open_book
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.player import decide
from dlshogi_py.rules.notation import parse_move

HERE = Path(__file__).parent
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
    "old mac.db": db_text().replace("\n", "\r").encode(),
    "twice crlf.db": db_text(ENTRIES[::-1]).replace("\n", "\r\r\n").encode(),
    "no header.db": db_text(ENTRIES[::-1]).split("\n", 2)[2].rstrip().encode("utf-8-sig"),
    "joined.db": b"".join(db_text([x]).split("\n", 2)[2].encode("utf-8-sig") for x in ENTRIES),
    "tabs.db": db_text().replace(" ", " \t").replace("\n", "\n  ").encode(),
    "korean.db": db_text().replace("\n", " // 정석\n#sfen x\n").encode("cp949"),
    "separators.db": db_text().replace("\n", "\n# a\u2028sfen b\x0csfen c\n").encode(),
    "hands.db": db_text(ENTRIES[::-1]).replace(" Bb ", " bB ").encode(),
    "wide.db": db_text().encode("utf-16"),
}


def pick(book, board, seed=0, **options):
    return choose_book_move(book, board, Options(options), random.Random(seed))


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block_bytes", [100, 1 << 15])
def test_a_sorted_book_with_comments_is_read_in_place(tmp_path, monkeypatch, line_end, block_bytes):
    monkeypatch.setattr(yaneuraou, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(yaneuraou, "_sorted_copy", None)
    raw = (HERE / "commented-book.db").read_bytes()
    (tmp_path / "a.db").write_bytes(codecs.BOM_UTF8 + raw.replace(b"\n", line_end))
    book, entries = open_book(tmp_path / "a.db"), re.findall(r"sfen (.*)\n#.*\n(\S+)", raw.decode())
    assert len(entries) == 600
    assert [(sfen, book.moves(Board(sfen))[0].move) for sfen, _ in entries] == entries
    assert pick(book, Board()).move == "7g7f"


def test_a_position_with_two_move_numbers_has_the_moves_of_both(tmp_path, monkeypatch):
    monkeypatch.setattr(yaneuraou, "_BLOCK_BYTES", 10)
    later = Board(Board().sfen().removesuffix("1") + "5")
    (tmp_path / "a.db").write_text(
        db_text([ENTRIES[0], (later, [("5g5f", "none", 0, 1)])]), "utf-8"
    )
    moves = [found.move for found in open_book(tmp_path / "a.db").moves(Board())]
    assert moves == ["2g2f", "7g7f", "1a1b", "5g5f"]


def test_a_position_is_found_for_the_other_colour(tmp_path):
    board = Board.from_usi("startpos moves 7g7f")
    assert pick(open_book(HERE / "one-sided-book.db"), board).move == "1c1d"
    black = Board("4k4/9/1+r5p1/9/9/9/9/9/3K5 b G10Pb2s 1")
    white = Board("5k3/9/9/9/9/9/1P5+R1/9/4K4 w B2Sg10p 1")
    entries = [(black, [("G*2b", "8c8i", 70, 2)])]
    (tmp_path / "a.db").write_text(db_text(entries), "utf-8")
    assert open_book(tmp_path / "a.db").moves(white) == [BookMove("G*8h", "2g2a", 70, 2)]
    (tmp_path / "a.db").write_text(db_text([*entries, (white, [("4a4b", "none", 0, 1)])]), "utf-8")
    assert [found.move for found in open_book(tmp_path / "a.db").moves(white)] == ["4a4b"]


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[: x.rindex(b"sfen")], lambda x: x.replace(b"7g7f", b"1g1f")],
)
def test_a_damaged_sorted_copy_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.db").write_bytes(FILES["wide.db"])
    open_book(tmp_path / "a.db")
    (copy,) = (tmp_path / "cache").glob("*.db")
    copy.write_bytes(damage(sound := copy.read_bytes()))
    assert pick(open_book(tmp_path / "a.db"), Board()).move == "7g7f"
    assert copy.read_bytes() == sound


def test_a_book_that_is_cut_short_while_it_is_open_is_reported(tmp_path):
    (tmp_path / "a.db").write_text(text := db_text(ENTRIES[:1]), "utf-8")
    book = open_book(tmp_path / "a.db")
    (tmp_path / "a.db").write_text(text[:-30], "utf-8")
    with refused("has changed since it was opened"):
        book.moves(Board())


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
        ("a.db", db_text().replace(" Bb ", " Bx ").encode(), "line 7: bad SFEN"),
        ("a.txt", b"x", "neither"),
        ("a.db", None, "cannot read"),
    ],
    ids=range(7),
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
def test_a_bad_book_is_reported_and_costs_no_game(tmp_path, content, notes):
    if content:
        (tmp_path / "a.db").write_text(content, "utf-8")
    loaded = load_engine(OwnBook=True, Book_File=tmp_path / "a.db")
    assert decide(loaded, Board(), Control(nodes=5)).analysis.nodes == 5
    assert str(tmp_path / "a.db") in notes[-1]


def test_a_position_with_only_illegal_moves_is_reported(tmp_path):
    (tmp_path / "a.db").write_text(f"sfen {Board().sfen()}\n7g7e none\n")
    with refused("7g7e is illegal"):
        pick(open_book(tmp_path / "a.db"), Board())


def test_a_move_in_another_notation_is_an_error_even_beside_a_sound_one(tmp_path):
    text = f"sfen {Board().sfen()}\n７六歩 none 25 20 30\n1g1f none 0 20 1\n"  # noqa: RUF001
    (tmp_path / "a.db").write_text(text, "utf-8")
    with refused("expected a move"):
        open_book(tmp_path / "a.db").moves(Board())
