"""What we write is read by cshogi, and by us, as the same game; what it cannot hold is said."""

# ruff: noqa: RUF001

import dataclasses
import json
from pathlib import Path

import cshogi.CSA
import cshogi.KIF
import pytest

from dlshogi_py import convert
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import BLACK_WON, DRAW, WHITE_WON
from dlshogi_py.data.skips import refuse
from dlshogi_py.data.text.csa_writer import csa_text
from dlshogi_py.data.text.kif_writer import kif_text
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.engine.tools.review_files import review_kif
from dlshogi_py.engine.tools.wording import Wording

CASES = Path(__file__).with_name("cases")
BRANCHED = """手合割：平手
先手：𠮷田
手数----指手---------消費時間--
   1 ７六歩(77)   ( 0:01/00:00:01)+
   2 ３四歩(33)   ( 1:02/00:01:02)+
   3 ２六歩(27)   ( 0:03/00:00:04)
   4 投了
まで3手で先手の勝ち

変化：2手
   2 ８四歩(83)   ( 0:00/00:00:00)
*居飛車
   3 ６八銀(79)+

変化：3手
   3 ２六歩(27)
&しおり
   4 中断

変化：1手
   1 ２六歩(27)
"""


@pytest.fixture
def converted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def converted(text, target, source="a.kifu"):
        Path(source).write_bytes(text if isinstance(text, bytes) else text.encode())
        notes = []
        convert(source, target, notify=notes.append)
        ((*_, record),) = iter_records(Path(target), refuse)
        return record, notes

    return converted


@pytest.mark.parametrize("moves", ["7g7f", "7g7f 3c3d"])
@pytest.mark.parametrize(
    ("ending", "mover_wins", "word"),
    [
        ("resignation", False, "TORYO"),
        ("checkmate", False, "TORYO"),
        ("time", False, "TIME_UP"),
        ("foul", False, "ILLEGAL_MOVE"),
        ("other", False, "TORYO"),
        ("perpetual_check", False, "ILLEGAL_ACTION"),
        ("declaration", True, "KACHI"),
        *((x, True, "ILLEGAL_ACTION") for x in ("foul", "perpetual_check", "other", "resignation")),
        ("repetition", None, "SENNICHITE"),
        ("impasse", None, "JISHOGI"),
        ("move_limit", None, "JISHOGI"),
        ("other", None, "HIKIWAKE"),
    ],
)
def test_every_ending_has_the_same_result_in_cshogi(read, moves, ending, mover_wins, word):
    (record,) = read("a.usi", f"startpos moves {moves}")
    black_wins = mover_wins == (record.length == 2)
    result = DRAW if mover_wins is None else BLACK_WON if black_wins else WHITE_WON
    record = dataclasses.replace(record, ending=ending, result=result)
    csa, kif = csa_text(record), kif_text(record)
    (theirs,) = cshogi.CSA.Parser.parse_str(csa)
    assert theirs.endgame.lstrip("%+-") == word
    for parsed in (theirs, cshogi.KIF.Parser.parse_str(kif)):
        assert (" ".join(map(cshogi.move_to_usi, parsed.moves)), parsed.win) == (moves, result)
    (from_csa,), (from_kif,) = read("a.csa", csa), read("a.kif", kif)
    assert from_csa.result == from_kif.result == result
    assert from_csa.ending == ("resignation" if (ending, word) == ("other", "TORYO") else ending)


@pytest.mark.parametrize("target", ["b.csa", "b.kif"])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, case in json.loads((CASES / "expected.json").read_text()).items()
        if len(case["games"]) == 1
    ],
)
def test_every_case_is_read_back(converted, name, target):
    ((*_, before),) = iter_records(CASES / name, refuse)
    after, _ = converted((CASES / name).read_bytes(), target, name)
    assert (after.start[:3], after.moves) == (before.start[:3], before.moves)
    assert (after.result, after.names, after.scores) == (before.result, before.names, before.scores)


def test_variations_are_kept_from_kif_to_kif_and_otherwise_said(converted):
    assert converted(BRANCHED, "b.kifu")[1] == []
    assert Path("b.kifu").read_text("utf-8").partition("\n")[2] == BRANCHED
    for target in ("b.usi", "b.hcpe3"):
        (note,) = converted(BRANCHED, target)[1]
        assert note.startswith(f"variations left out of {target}: 3;")
    (note,) = converted("▲７六歩\n変化：1手\n▲２六歩\n", "b.kif")[1]
    assert note.startswith("variations left out of b.kif: 1;")


def test_a_kif_keeps_its_move_numbers(converted):
    text = (CASES / "move-count-line.kif").read_text("utf-8") + "変化：2手\n2 ８四歩(83)\n"
    record, _ = converted(text, "b.kif")
    written = Path("b.kif").read_text("cp932")
    assert "\n手数＝1\n" in written and "\n   2 ３四歩(33)" in written and record.start[3] == 2
    assert written.endswith("変化：2手\n   2 ８四歩(83)\n")


def test_comments_come_back_from_csa_as_they_were(converted):
    lines = ["*解析 0 評価値 -120", " *x", "30", " 30 minutes left", "* 2 ideas"]
    record, _ = converted("1 ７六歩(77)\n" + "".join(f"*{x}\n" for x in [*lines, " 5"]), "b.csa")
    assert (record.scores, record.comments[1].split("\n")) == ([0], [*lines, "5"])


def test_csa_keeps_fields_and_expected_lines(converted):
    fields = "$TIME:900+0+5\n$MAX_MOVES:320\n$NOTE:x\\ny\n"
    moves = "+7776FU\n'** 50 -3334FU\n-3334FU\n'** 0 +2726FU\n"
    text = f"N+a,b\nN-c\n{fields}$ROUND:3\nPI\n+\n{moves}%TORYO\n"
    record, (note,) = converted(text, "b.csa", "a.csa")
    assert record.names == ("a b", "c") and "a space for each comma in 'a,b'" in note
    assert all(x in Path("b.csa").read_text() for x in (f"{fields}$ROUND:3\n", moves))
    (theirs,) = cshogi.CSA.Parser.parse_file("b.csa")
    assert (len(theirs.moves), theirs.win) == (2, WHITE_WON)

    record, _ = converted(text, "b.kifu", "a.csa")
    assert record.fields == (("持ち時間", "900+0+5"), ("最大手数", "320"), ("備考", "x\\ny"))
    assert (record.scores, record.comments) == ([50, 0], ("", "読み筋 -3334FU", "読み筋 +2726FU"))
    assert converted("持ち時間：各3時間\n1 ７六歩(77)\n", "c.csa")[0].fields == ()


def test_an_analysis_keeps_variations_and_tells_of_lost_characters(read, tmp_path, notes):
    (record,), kif = read("a.kifu", BRANCHED), tmp_path / "b.kif"
    verdicts = [
        Verdict(n, "black", x, 0.5, 0, None, ()) for n, x in enumerate(["7g7f", "3c3d", "2g2f"], 1)
    ]
    kif.write_bytes(review_kif(record, verdicts, kif, Wording()))
    assert kif.read_text("cp932").endswith(BRANCHED.partition("\n\n")[2])
    assert len(notes) == 1 and "b.kif has ? for '𠮷'" in notes[0]


def test_names_outside_cp932(converted):
    text = "先手：𠮷田\n後手：José\n1 ７六歩(77)\n"
    record, notes = converted(text, "b.csa.gz")
    assert record.names == ("𠮷田", "José")
    assert notes == ["b.csa.gz is in UTF-8, as CP932 has no 'é', '𠮷'"]
    assert converted(text, "b.kif")[1] == [
        "b.kif has ? for 'é', '𠮷', which CP932 lacks; write a .kifu to keep them"
    ]
    assert converted("先手：吉田\n1 ７六歩(77)\n", "b.csa")[1] == []
    assert "N+吉田" in Path("b.csa").read_text("cp932")


def test_handicap_games_keep_their_titles(converted):
    converted("N+a\nN-b\nPI22KA\n-\n-3334FU\n%TORYO\n", "b.kif", "a.csa")
    lines = Path("b.kif").read_text("cp932").splitlines()
    assert [*lines[:3], lines[-1]] == [
        "手合割：角落ち",
        "下手：a",
        "上手：b",
        "まで1手で上手の勝ち",
    ]
    converted((CASES / "handicap-giver-to-move.kif").read_bytes(), "b.kif")
    text = Path("b.kif").read_text("cp932")
    assert (
        "上手番" in text and "下手：Player1" in text and "先手" not in text and "後手" not in text
    )


def test_text_from_users_stays_text(converted):
    header = {
        "先手": "a\n2 投了",
        "変化": "1手",
        "1 ２六歩(27)": "",
        "棋戦": "b\n+2726FU",
        "\ud800": "",
    }
    move = {"move": {"to": {"x": 7, "y": 6}, "piece": "FU"}, "comments": ["c\u20282 投了\r%TORYO"]}
    for target in ("b.kifu", "b.csa"):
        record, _ = converted(json.dumps({"header": header, "moves": [{}, move]}), target, "a.jkf")
        assert (record.length, record.ending, record.names[0]) == (1, "unfinished", "a 2 投了")
        assert record.comments[1] == "c\n2 投了\n%TORYO"
        assert record.fields == (("棋戦", "b +2726FU"),)
