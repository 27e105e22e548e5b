"""What sites and programs write, and what must never be read as something else."""

# ruff: noqa: RUF001

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.games import hcpe3_game

from dlshogi_py import UserError, convert
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import BLACK_WON, DRAW, WHITE_WON
from dlshogi_py.data.skips import Skips, refuse
from dlshogi_py.data.sources import Source
from dlshogi_py.data.text import lines
from dlshogi_py.data.text.reading import text_records
from dlshogi_py.rules.notation import START_SFEN, format_move

CASES = Path(__file__).with_name("cases")
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))
THREE = "1 ７六歩(77)\n2 ３四歩(33)\n3 ２六歩(27)\n"
CSA = "PI\n+\n+7776FU\n-3334FU\n+2726FU\n"
EMPTY_RANK = "|" + " ・" * 9 + "|"
BOD = "\n".join(
    [
        "後手の持駒：飛二　歩十七",
        "  ９ ８ ７ ６ ５ ４ ３ ２ １",
        "+---------------------------+",
        "| ・ ・ ・ ・v玉 ・ ・ ・v圭|一",
        f"{EMPTY_RANK}二",
        "| ・ ・ ・ ・ 歩 ・ ・ ・ 馬|三",
        *(EMPTY_RANK + rank for rank in "四五六七八九"),
        "+---------------------------+",
        "先手の持駒：金　銀二\n",
    ]
)
BOD_SFEN = "4k3+n/9/4P3+B/9/9/9/9/9/9 b G2S2r17p 1"


def moves_of(record):
    return " ".join(map(format_move, record.moves))


@pytest.mark.parametrize("name", EXPECTED)
def test_reported_cases(name):
    skips = Skips()
    found = [record for *_, record in iter_records(CASES / name, skips)]
    games = EXPECTED[name]["games"]
    if name == "two-encodings.kif":
        assert not found and "mixes encodings" in skips.examples[0]
        return
    assert [(x.sfen.rpartition(" ")[0], moves_of(x)) for x in found] == [
        (game["start"], game["moves"]) for game in games
    ]
    for record, game in zip(found, games, strict=True):
        if "winner" in game:
            assert record.result == {"black": BLACK_WON, "white": WHITE_WON}[game["winner"]]
    refusal = [f"{CASES / name}: line 2: the moves begin at number 3"]
    assert skips.examples == ([] if games else refusal)


def test_aobazeros_values_and_visits_become_labels(read, tmp_path):
    convert(CASES / "visit-counts.csa", tmp_path / "a.hcpe3")
    visits = {0: {"2g2f": 500, "7g7f": 250, "6i7h": 50}, 1: {"8c8d": 600, "3c3d": 200}}
    (wanted,) = read("b.hcpe3", hcpe3_game(["2g2f", "8c8d"], visits=visits, score=306, result=2))
    ((*_, found),) = iter_records(tmp_path / "a.hcpe3", refuse)
    assert found.scores == [306, -306]
    assert (found.plies[:20], found.plies[22:]) == (wanted.plies[:20], wanted.plies[22:])


@pytest.mark.parametrize(
    ("note", "score", "visits"),
    [
        ("'800,7776FU,700,2726FU,100", 0, {"7g7f": 700, "2g2f": 100}),
        ("v=1.000,r=0.9,'9,7776FU,9z", 30_000, {"7g7f": 9}),
        ("'v=0.500", 0, {"7g7f": 1}),
        ("'v=0.5,262140,7776FU,196605,2726FU,65535", 0, {"7g7f": 65535, "2g2f": 21845}),
    ],
)
def test_other_forms_of_visits(read, note, score, visits):
    (wanted,) = read("a.hcpe3", hcpe3_game(["7g7f"], visits={0: visits}, score=score))
    assert read("a.csa", f"PI\n+\n+7776FU,{note}\n%TORYO")[0].plies == wanted.plies


# White is to move after these three moves.
ENDINGS = {
    ("resignation", BLACK_WON): ["4 投了", "4 △投了", "投了", "4 Resign", "まで3手で先手勝ち"],
    ("resignation", WHITE_WON): ["まで3手で後手の勝ち", "まで3手で乙九段の勝ち"],
    ("time", BLACK_WON): ["4 時間切れ", "4  Time-up ( 0:0/)", "*時間切れにて終局", "4 切れ負け"],
    ("other", BLACK_WON): ["4 接続切れ", "*接続切れにて終局", "4 トライ!", "4 不戦敗"],
    ("other", WHITE_WON): ["4 中断\nまで3手で切断により後手の勝ち", "4 不戦勝", "勝者：乙"],
    ("foul", WHITE_WON): ["4 反則手", "*反則手にて終局", "まで3手で先手の反則負け"],
    ("foul", BLACK_WON): ["4 不正着手負け", "4 反則負け", "まで3手で反則により先手の勝ち"],
    ("declaration", WHITE_WON): ["4 27点宣言勝ち", "4 勝ち宣言", "4 入玉宣言", "結末：入玉"],
    ("declaration", BLACK_WON): ["4 勝ち宣言\nまで3手で先手の勝ち"],
    ("perpetual_check", WHITE_WON): ["4 連続王手の千日手", "4 王手連続千日手"],
    ("perpetual_check", BLACK_WON): ["4 連続王手千日手反則負け"],
    ("move_limit", DRAW): ["4 最大手数超過\nまで3手で持将棋", "4 最大手数引き分け"],
    ("unfinished", DRAW): [
        "4 封じ手",
        "4 中断\nまで3手で中断",
        "まで3手",
        "まで3手で先手勝勢",
        "*詰みにて終局か",
        "",
    ],
}


@pytest.mark.parametrize(("wanted", "texts"), ENDINGS.items())
def test_endings(read, wanted, texts):
    for text in texts:
        (record,) = read("a.kif", f"先手：甲\n後手：乙\n{THREE}{text}\n")
        assert (record.length, (record.ending, record.result)) == (3, wanted), text


@pytest.mark.parametrize("ending", ["投了", "切れ負け", "反則負け", "詰み", "持将棋", "千日手"])
def test_a_winner_who_does_not_fit_the_ending_is_a_counted_skip(read, ending):
    text, skips = f"{THREE}4 {ending}\nまで3手で後手の勝ち\n", Skips()
    assert read("a.kif", text, skips) == [] and skips.counts == {"malformed": 1}
    assert "line 5: White is named the winner, against the" in skips.examples[0]
    assert read("a.kif", f"勝者：△\n{text}")[0].result == WHITE_WON


def test_the_winner_is_the_side_named_last(read):
    for ending in ("", "4 時間切れ\n"):
        (record,) = read("a.kif", f"{THREE}{ending}まで3手で後手時間切れで先手の勝ち")
        assert (record.ending, record.result) == ("time", BLACK_WON)


@pytest.mark.parametrize("moves", [THREE, "▲７六歩 △３四歩 ▲２六歩"])
@pytest.mark.parametrize(
    ("diagram", "header"),
    [
        (BOD, "開始日時：1\n手合割：平手\n先手：甲\n"),
        (f"{BOD}先手：丙\n", "開始日時：1\n先手：甲\n"),
        (f"手合割：平手\n{BOD}", "手合割：平手\n開始日時：1\n先手：甲\n"),
        (f"{BOD}手数＝0", "手合割：平手\n開始日時：1\n先手：甲\n"),
        (f"{BOD}後手番", "開始日時：1\n手合割：平手\n先手：甲\n"),
    ],
    ids=lambda value: "",
)
def test_a_game_after_a_diagram_is_another_record(read, diagram, header, moves):
    alone = read("a.bod", diagram) + read("a.kif", header + moves)
    assert read("a.kif", diagram + header + moves) == alone
    assert [(record.length, record.sfen == START_SFEN) for record in alone] == [(0, 0), (3, 1)]


@pytest.mark.parametrize(
    "header",
    [f"手合割：平手\n{BOD}", f"{BOD}手合割：その他\n", f"先手：甲\n{BOD}先手：甲\n後手：乙\n"],
    ids=lambda value: "",
)
def test_a_header_round_a_diagram_is_one_games(read, header):
    (record,) = read("a.kif", f"{header}1 ５二金打\n")
    assert (record.sfen, moves_of(record)) == (BOD_SFEN, "G*5b")


@pytest.mark.parametrize(
    ("variation", "parted"),
    [
        ("▲６六歩", True),
        ("▲６六歩 △８四歩 まで4手で中断", True),
        ("▲６六歩 △８四歩 ▲投了", True),
        ("▲６六歩 △８四歩", False),
    ],
)
def test_a_ki2_game_with_no_header_after_a_variation(read, variation, parted):
    first = f"▲７六歩 △３四歩 ▲２六歩\n変化：3手\n{variation}\n\n"
    skips = Skips()
    games = read("a.ki2", f"{first}▲５六歩 △５四歩\nまで2手で後手の勝ち", skips)
    assert list(map(moves_of, games)) == ["7g7f 3c3d 2g2f", "5g5f 5c5d"][: 1 + parted]
    assert skips.counts == ({} if parted else {"malformed": 1})


@pytest.mark.parametrize(
    ("line", "score", "expected", "comment"),
    [
        ("'* 30 minutes left", 0, "", " 30 minutes left"),
        ("'*30", 0, "", "30"),
        ("'**重要** 3筋", 0, "", "*重要** 3筋"),
        ("'* 30", 30, "", ""),
        ("'* -30 -3334FU %TORYO #12", -30, "-3334FU %TORYO #12", ""),
        ("'* 30 3c3d 8h2b+ P*5e", 30, "3c3d 8h2b+ P*5e", ""),
        ("'** 7 joseki", 7, "joseki", ""),
    ],
)
def test_csa_scores_and_comments(read, line, score, expected, comment):
    (record,) = read("a.csa", f"PI\n+\n+7776FU\n{line}")
    texts = "".join(record.expected_lines), "".join(record.comments)
    assert (record.scores, texts) == ([score], (expected, comment))


def test_a_header_belongs_to_the_game_below_it(read):
    games = read("a.kif", f"{THREE}4 中断\n勝者：△\n先手：甲\n{THREE}4 中断\n")
    assert [game.result for game in games] == [DRAW, WHITE_WON]


@pytest.mark.parametrize(
    ("before", "ending", "wanted"),
    [
        ("", "%MAX_MOVES", "move_limit"),
        ("'Max_Moves:3\n", "%JISHOGI", "move_limit"),
        ("$MAX_MOVES:4\n", "%JISHOGI", "impasse"),
        ('\'dlshogi-py {"number":1;"reason":"move_limit"}\n', "%JISHOGI", "move_limit"),
        ("", "'summary:max_moves:a draw:b draw", "move_limit"),
    ],
)
def test_every_spelling_of_the_move_limit(read, before, ending, wanted):
    (record,) = read("a.csa", before + CSA + ending)
    assert (record.ending, record.result) == (wanted, DRAW)


@pytest.mark.parametrize(
    ("old", "new", "sfen"),
    [
        ("", "", BOD_SFEN),
        ("飛二　歩十七", "飛2歩17", BOD_SFEN),
        ("持駒", "持ち駒", BOD_SFEN),
        ("v圭", " v成桂", BOD_SFEN),
        (" ・", "　･", BOD_SFEN),
        ("後手の持駒：飛二　歩十七", "玉方持駒：残り全部", BOD_SFEN[:-7] + "2rb3g2s3n4l17p 1"),
        ("銀二\n", "銀二\n手数＝41 ▲１三馬 まで\n", BOD_SFEN.replace(" b", " w")[:-1] + "42"),
        ("銀二\n", "銀二\n手番：後手\n", BOD_SFEN.replace(" b", " w")),
    ],
)
def test_diagrams(read, old, new, sfen):
    assert [record.sfen for record in read("a.bod", 2 * BOD.replace(old, new))] == [sfen, sfen]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("v圭", "v象", "on line 4 cannot be read"),
        ("v圭", "", "on line 4 does not have nine squares"),
        (f"{EMPTY_RANK}二\n", "", "does not have nine ranks"),
        ("|一", "|九", "on line 4 is not rank 1"),
        ("９ ８ ７ ６ ５ ４ ３ ２ １", "１ ２ ３ ４ ５ ６ ７ ８ ９", "from file 9 to file 1"),
        ("歩十七", "歩たくさん", "on line 1 cannot be read"),
        ("歩十七", "歩九九九", "on line 1 cannot be read"),
        ("後手の持駒", "相手の持駒", "line 1: .* is not KIF"),
        ("|", "│", "line 4: .* is not KIF"),
    ],
)
def test_a_diagram_is_read_whole_or_refused(read, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        read("a.bod", BOD.replace(old, new))


def test_the_move_after_a_diagram_may_take_on_the_same_square(read):
    diagram = BOD.replace("v圭", "v香") + "手数＝41 ▲１三馬 まで\n"
    assert moves_of(read("a.kif", diagram + "42 同　香(11)\n43 投了\nまで42手")[0]) == "1a1c"


@pytest.mark.parametrize(
    ("position", "sfen"),
    [
        ("P-51OU\nP-00AL\nP+53TO00KI\n+", "4k4/9/4+P4/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1"),
        ("PI82HI\nP-00HI\n-", START_SFEN.replace("1r5b1", "7b1").replace("b -", "w r")),
    ],
)
def test_csa_positions(read, position, sfen):
    assert read("a.csa", position)[0].sfen == sfen


@pytest.mark.parametrize(
    ("move", "wanted"),
    [
        ("５五金左", "6e5e"),
        ("５五金寄", "6e5e"),
        ("５五金直", "5f5e"),
        ("５五金右", "4f5e"),
        ("５五金打", "G*5e"),
        ("９九金", "G*9i"),
        ("２四龍左", "2g2d"),
        ("２四竜右", "1c2d"),
        ("２四龍引", "1c2d"),
        ("５五金", "fits several pieces"),
        ("５五金上", "fits several pieces"),
        ("５五金引", "is illegal"),
    ],
)
def test_ki2_tells_pieces_apart(read, move, wanted):
    ranks = {1: "v玉" + "・" * 8, 3: "・" * 8 + "龍", 5: "・・・金" + "・" * 5}
    ranks |= {6: "・・・・金金・・・", 7: "・" * 7 + "龍・"}
    board = "".join(f"|{ranks.get(rank, '・' * 9)}|\n" for rank in range(1, 10))
    skips = Skips()
    found = read("a.ki2", f"{board}先手の持駒：金\n▲{move}", skips)
    assert (moves_of(found[0]) if found else skips.examples[0]).endswith(wanted)


def jkf(*moves, **rest):
    return json.dumps({"header": {"上手": "甲"}, **rest, "moves": [{}, *moves]})


def test_jkf(read):
    silver = {"move": {"to": {"x": 6, "y": 2}, "piece": "GI"}, "time": {"now": {"m": 1, "s": 5}}}
    silver |= {"comments": ["良い", "#評価値=40"], "forks": [[{"special": "CHUDAN"}]]}
    text = jkf(silver, {"special": "TIME_UP"}, initial={"preset": "2"})
    first, second = read("a.json", f"{text}\n[{text}]")
    assert first == second and first.sfen.startswith("lnsgkgsnl/9/")
    assert (moves_of(first), first.ending, first.result) == ("7a6b", "time", WHITE_WON)
    assert (first.names, first.comments, first.seconds) == (("", "甲"), ("", "良い"), (65,))
    assert (first.scores, first.variations.count) == ([-40], 1)

    board = [[{} for _ in range(9)] for _ in range(9)]
    board[4][0], board[0][2] = {"color": 1, "kind": "OU"}, {"color": 0, "kind": "UM"}
    data = {"color": 1, "board": board, "hands": [{"KI": 2}, {"FU": 1, "OU": 0}]}
    (record,) = read("a.jkf", jkf(initial={"preset": "OTHER", "data": data}))
    assert record.sfen == "4k4/9/8+B/9/9/9/9/9/9 w 2Gp 1"


@pytest.mark.parametrize(
    ("name", "text", "games", "cause"),
    [
        ("a.kif", f"{THREE}まで9手で先手の勝ち", 0, "line 4: the game should have 9 moves"),
        ("a.kif", f"{THREE}まで4手で後手の勝ち", 0, "line 4: the game should have 4 moves"),
        ("a.kif", f"{THREE}まで3手でほげ", 0, "line 4: the result in"),
        ("a.kif", f"{THREE}４ パス", 0, "line 4: 'パス' is not a move"),
        ("a.kif", f"{THREE}８四歩(83)", 0, "line 4: '８四歩(83)' is not a move"),
        ("a.kif", f"{THREE[:-1]} 4 ８四歩(83)", 0, "is more than one move"),
        ("a.kif", f"{THREE}----\n4 投了", 0, "line 4: '----' is not a move"),
        ("a.kif", f"{THREE}4 投了\n{CSA}", 1, "line 5: 'PI' is not KIF"),
        ("a.kif", f"手数----指手--\n手数----指手--\n{THREE}", 1, "line 1: the game has a header"),
        ("a.kif", f"{START_SFEN}\n{THREE}", 0, "is not KIF"),
        ("a.kif", "手合割：平手\n1. P-7f\n2. P-3d", 0, "line 2: '1. P-7f' is not KIF"),
        ("a.ki2", "手合割：平手\n７六歩 ３四歩\n▲２六歩", 0, "line 2: "),
        ("a.csa", f"{CSA}%TORYO\n{THREE}", 1, "line 7: '1 ７六歩(77)' is not CSA"),
        ("a.csa", f"{CSA}%TORYO\nN+a\nN-b\n", 1, "line 7: the game has no position"),
        ("a.csa", f"{CSA}%RESIGNED", 0, "line 6: '%RESIGNED' is not CSA"),
        ("a.csa", f"{CSA}'v=0.5,9,2726FU,x", 0, "line 6: "),
        ("a.csa", f"{CSA}'v=0.5,9,2725FU,9", 0, "line 5: a candidate for '+2726FU' is illegal"),
        ("a.csa", "PI\nP+00TO\n+", 0, "on line 2 cannot place 00TO"),
        ("a.csa", "PI82HI", 0, "who is to move"),
        ("a.jkf", jkf({"special": "TSUMERO"}), 0, "the ending 'TSUMERO' is unknown"),
        ("a.jkf", jkf({"mvoe": {}}), 0, "unknown field `mvoe`"),
        ("a.jkf", jkf(initial={"preset": "9"}), 0, "the handicap '9' is unknown"),
        ("a.jkf", f"{jkf()}\n{jkf()[:-1]}", 1, "line 2: from here on it is not JSON"),
        ("a.jkf", "[" * 9999, 0, "is not JSON"),
        ("a.csa", gzip.compress(CSA.encode(), mtime=0), 0, "is packed; end its name with .gz"),
        ("a.csa", hcpe3_game(["7g7f"]), 0, "is not csa but hcpe3"),
        ("a.usi", b"\x81\x01\xff\xfe startpos", 0, "line 1: the text from here on is damaged"),
    ],
    ids=lambda value: "",
)
def test_what_is_not_understood_is_a_counted_skip(read, name, text, games, cause):
    skips = Skips()
    assert len(read(name, text, skips)) == games
    assert len(skips.examples) == 1 and cause in skips.examples[0]


def test_a_text_format_is_known_by_content_under_anothers_name(read):
    assert read("a.kif", CSA) == read("a.csa", CSA) != []


def test_padding_is_harmless_and_a_stray_byte_is_refused(read):
    raw = f"先手：山田\n{THREE}*良い@手\n4 投了\n".encode("cp932") + bytes(9)
    assert read("a.kif", raw)[0].comments[3] == "良い@手"
    with pytest.raises(UserError, match="is damaged, or mixes encodings"):
        read("a.kif", raw.replace(b"@", b"\x81 "))


@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_games_and_line_numbers_run_across_blocks(monkeypatch, encoding, end):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 200)
    raw = (f"上手：上田\n{THREE}" * 40).replace("\n", end).encode(encoding)
    chunks = [raw[:200], *(raw[at : at + 7] for at in range(200, len(raw), 7))]
    assert list(lines.Lines(iter(chunks))) == list(
        enumerate(["上手：上田", *THREE.splitlines()] * 40, 1)
    )


def test_games_come_before_the_file_has_been_read_to_its_end():
    def endless():
        while True:
            yield f"{CSA}%TORYO\n".encode() * 100

    games = text_records(Source("a.csa", "csa", endless()), refuse)
    assert [next(games)[0] for _ in range(3)] == [1, 7, 13]


@pytest.mark.slow
def test_limits(read):
    skips = Skips()
    assert list(iter_records(CASES / "endless-game.csa.gz", skips)) == []
    assert len(read("a.csa", CSA + "+7776FU\n" * 10_000 + CSA, skips)) == 1
    assert len(read("a.csa", CSA + "\r" * 300_000 + CSA, skips)) == 2
    assert len(read("a.csa", CSA + CSA + "\n" * 400_000, skips)) == 1
    assert read("a.kif", "a:b\n" * 10_001, skips) == read("a.usi", "x" * 100_001, skips) == []
    assert read("a.jkf", " " * 5_000_000, skips) == []
    assert skips.counts == {"too_large": 6}
    assert "line 50003: the game has more than 10,000 moves; the rest" in skips.examples[0]


def packed(kind, name, content):
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_nested_and_joined_archives(read, kind):
    one, skips = packed(kind, "a.csa", CSA.encode()), Skips()
    three = packed("tar", "b.zip", packed("zip", f"c.{kind}", one))
    assert len(read("a.tar", three)) == 1
    assert read("a.zip", packed("zip", "a.tar", three), skips) == []
    assert len(read(f"a.{kind}", one + one, skips)) == 1
    assert "inside 3 others" in skips.examples[0] and "files joined" in skips.examples[1]
