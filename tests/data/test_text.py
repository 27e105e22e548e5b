"""KIF, KI2, CSA and USI lines, as programs and people save them."""

import json
import re

import pytest

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import BLACK_WON, DRAW, WHITE_WON
from dlshogi_py.data.skips import Skips, refuse
from dlshogi_py.rules.notation import format_move, parse_sfen

MOVES = ["7g7f", "3c3d", "8h2b+", "3a2b", "B*4e"]
KIF = """#KIF version=2.0
開始日時：2026/01/02
手合割：平手
先手：山田 一郎
後手：高橋
手数----指手---------消費時間--
*対局前のコメント
   1 ７六歩(77)   ( 0:01/00:00:01)
**評価値=30
&しおり
   2 ３四歩(33)   ( 0:01/00:00:01)+
*#評価値=50
   3 ２二角成(88) ( 0:01/00:00:02)
   4 同　銀(31)   ( 0:01/00:00:02)
**対局 深さ 2 評価値 -1000001 読み筋 △同　銀(31)
   5 ４五角打     ( 0:01/00:00:03)
   6 投了         ( 0:01/00:00:03)
まで5手で先手の勝ち

変化：2手
   2 ８四歩(83)   ( 0:00/00:00:00)
"""
KI2 = """先手：山田 一郎
後手：高橋

▲７六歩 △３四歩
*#評価値=50
▲２二角成 △同　銀 ▲４五角
まで5手で先手の勝ち
"""
CSA = """V3.0
N+山田 一郎
N-高橋
'black_rate:a+1f:3000.0
PI
+
+7776FU,T1,'* 30 -3334FU
-3334FU
T1
'** 50 +2726FU #100
+8822UM
-3122GI
'** -1000001
+0045KA
%TORYO
"""
USI = f"# a remark\nposition startpos moves {' '.join(MOVES)} resign\n"
TEXTS = {"a.kif": KIF, "a.ki2": KI2, "a.csa": CSA, "a.usi": USI}


def usi(record):
    return [format_move(move) for move in record.moves]


@pytest.mark.parametrize("name", TEXTS)
def test_every_saving_gives_the_same_game(read, name):
    (clean,) = read(name, TEXTS[name])
    assert (usi(clean), clean.result, clean.ending) == (MOVES, BLACK_WON, "resignation")
    assert name == "a.usi" or clean.names == ("山田 一郎", "高橋")
    for encoding in ("utf-8-sig", "cp932", "euc_jp", "utf-16", "utf-16-le", "utf-16-be"):
        for end in ("\n", "\r\n", "\r", " \r\r\n", "\n\n"):
            saved = TEXTS[name].replace("\n", end).encode(encoding)
            assert read(name.upper(), saved) == read("a.txt", saved) == [clean], (encoding, end)
    assert read(name, TEXTS[name].rstrip()) == [clean]
    assert read(name, 2 * f"\ufeff{TEXTS[name]}") == [clean, clean]


def test_scores_become_the_movers(read):
    for name in ("a.kif", "a.csa"):
        assert read(name, TEXTS[name])[0].scores == [30, -50, 0, 30_000, 0]
    assert read("a.csa", CSA)[0].ratings == (3000, 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "reason", "line"),
    [
        ("a.kif", "２二角成(88)", "２三角成(88)", "illegal_move", 13),
        ("a.kif", "７六歩", "７六金", "illegal_move", 8),
        ("a.kif", "   3 ２二角成(88) ( 0:01/00:00:02)\n", "", "malformed", 13),
        ("a.kif", "角成(88)", "角成(8", "malformed", 13),
        ("a.kif", "投了", "ほげ", "malformed", 17),
        ("a.kif", "平手", "トンボ", "bad_position", 1),
        ("a.ki2", "△同　銀", "△同　金", "illegal_move", 6),
        ("a.ki2", "▲４五角", "▲４", "malformed", 6),
        ("a.ki2", "▲２二角成 △同　銀 ▲４五角", "", "malformed", 7),
        ("a.csa", "-3122GI", "-3122KI", "illegal_move", 12),
        ("a.csa", "-3122GI", "-312", "malformed", 12),
        ("a.csa", "PI\n+\n", "", "malformed", 5),
        ("a.csa", "PI", "PI55HI", "bad_position", 1),
        ("a.usi", "3a2b", "3a2c", "illegal_move", 2),
        ("a.usi", "3a2b", "3a", "illegal_move", 2),
        ("a.usi", "startpos", "sfen 9/9 b", "bad_position", 2),
    ],
)
def test_a_bad_game_is_skipped_with_its_line(read, name, old, new, reason, line):
    skips = Skips()
    assert read(name, TEXTS[name].replace(old, new) + TEXTS[name], skips) == read(name, TEXTS[name])
    assert skips.counts == {reason: 1}
    assert f"{name}: line {line}: " in skips.examples[0]


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_cut_anywhere_never_gives_a_wrong_game(read, name):
    raw = TEXTS[name].encode("cp932")
    for size in range(len(raw)):
        for record in read(name, raw[:size], Skips()):
            moves = [move.rstrip("+") for move in usi(record)]
            assert moves == [move.rstrip("+") for move in MOVES[: record.length]], size
            assert record.ending == "unfinished" or (usi(record), record.result) == (MOVES, 1), size


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.kif", "1 ７六歩(77)\n2 ３四歩(33)\n3 ７四歩(76)\n4 反則勝ち\n"),
        ("a.ki2", "▲７六歩 △３四歩 ▲７四歩\nまで3手で後手の反則勝ち\n"),
        ("a.csa", "PI\n+\n+7776FU\n-3334FU\n+7674FU\n%ILLEGAL_MOVE\n"),
        ("a.csa", "PI\n+\n+7776FU\n-3334FU\n+7674FU\n'summary:illegal move:a lose:b win\n"),
    ],
)
def test_a_game_lost_by_an_illegal_move_keeps_the_moves_before_it(read, name, text):
    (record,) = read(name, text)
    assert (usi(record), record.result, record.ending) == (MOVES[:2], WHITE_WON, "foul")


def test_every_public_record_gives_its_expected_moves(test_data):
    expected = json.loads((test_data / "records/expected.json").read_text("utf-8"))
    # No parser had read this one. Its two moves are plain in the file.
    seven = "2sgkg3/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
    expected["kifu-for-js/7mai.ki2u"]["games"] = [{"start_sfen": seven, "moves": ["7a8b", "7g7f"]}]
    assert len(expected) == 67
    for name, entry in expected.items():
        found = [record for *_, record in iter_records(test_data / "records" / name, refuse)]
        assert [(record.start, usi(record)) for record in found] == [
            (parse_sfen(x["start_sfen"]), x["moves"][: x.get("first_illegal_move", 10**6) - 1])
            for x in entry["games"]
        ], name


def test_server_games_have_cshogis_moves_and_the_right_results(test_data):
    import cshogi

    results = {}
    for path in sorted((test_data / "server-games").iterdir()):
        ((*_, record),) = iter_records(path, refuse)
        board = cshogi.Board()
        for move in re.findall(rb"(?m)^[+-](\d{4}[A-Z]{2})", path.read_bytes()):
            assert board.push_csa(move.decode())
        assert usi(record) == [cshogi.move_to_usi(move) for move in board.history], path
        results[path.stem.partition("__")[2]] = (record.ending, record.result)
    assert len(results) == 21
    assert results["test_data_3"] == ("move_limit", DRAW)
    assert results["floodgate2025_timeup"] == ("time", WHITE_WON)
    assert results["jishogi_kachi"] == ("declaration", WHITE_WON)
    assert results["uchifuzume"] == ("foul", BLACK_WON)
    assert {results[f"oute_sennichite{n}"][0] for n in ("", 2, 3)} == {"perpetual_check"}
