import gzip
import io
import json
import lzma
import tarfile
import zipfile

import cshogi
import cshogi.CSA
import cshogi.KIF
import numpy as np
import pytest
from support.games import TWO_PIECE_HANDICAP, hcpe3_game, hcpe_records, random_game
from support.refusals import refused

from dlshogi_py import convert
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.skips import refuse

GAMES = [random_game(seed, 30 + seed) for seed in range(3)]
HCPE3 = [hcpe3_game(moves, score=-70, result=seed) for seed, moves in enumerate(GAMES)]


def csa(seed, plies=20, rating=3000, ending="%TORYO"):
    board, lines = (
        cshogi.Board(),
        ["V2", f"'black_rate:a:{rating}", "'white_rate:b:4000", "PI", "+"],
    )
    for usi in random_game(seed, plies):
        lines.append("+-"[board.turn] + cshogi.move_to_csa(board.push_usi(usi)))
    return "\n".join([*lines, ending, ""]).encode()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.hcpe3").write_bytes(b"".join(HCPE3))
    return tmp_path


def games_in(path):
    return [(r.sfen, r.moves, r.scores, r.result) for *_, r in iter_records(path, refuse)]


@pytest.mark.parametrize("name", ["b.hcpe", "b.psv.gz", "b.BIN", "b.csa.xz", "b.kif", "b.kifu"])
def test_there_and_back_is_byte_for_byte(here, name):
    handicap = hcpe3_game(random_game(0, 9, TWO_PIECE_HANDICAP), TWO_PIECE_HANDICAP, result=2)
    (here / "a.hcpe3").write_bytes(content := b"".join([*HCPE3, handicap]))
    report = convert("a.hcpe3", name)
    assert (report["games"], report["moves"]) == (4, 102)
    convert(report["output"], "c.hcpe3")
    assert (here / "c.hcpe3").read_bytes() == content


def test_the_peers_files_round_trip(test_data, here):
    vectors = test_data / "vectors"
    hcpe, psv = (bytearray((vectors / f"sample.{x}").read_bytes()) for x in ("hcpe", "psv"))
    hcpe[37::38] = psv[39::40] = bytes(64)
    convert(vectors / "sample.psv", "b.psv")
    convert(vectors / "sample.psv", "b.hcpe")
    convert(vectors / "sample.hcpe", "c.psv")
    convert(vectors / "sample.hcpe3", "b.hcpe3")
    assert ((here / "b.psv").read_bytes(), (here / "b.hcpe").read_bytes()) == (psv, hcpe)
    assert (here / "b.hcpe3").read_bytes() == (vectors / "sample.hcpe3").read_bytes()
    psv[36::40] = psv[37::40] = bytes(64)  # hcpe has no move number
    assert (here / "c.psv").read_bytes() == psv
    for entry in json.loads((vectors / "missing_pieces.json").read_text()):
        (here / "c.hcpe").write_bytes(hcpe_records(random_game(0, 1, entry["sfen"]), entry["sfen"]))
        convert("c.hcpe", "c.psv")
        assert (here / "c.psv").read_bytes()[:32].hex() == entry["psfen"]


def test_cshogi_reads_what_is_written(here):
    for name in ("b.hcpe", "b.psv", "b.csa", "b.kif", "b.usi"):
        convert("a.hcpe3", name)
    expected = [hcpe_records(moves, score=-70, result=n) for n, moves in enumerate(GAMES)]
    assert (here / "b.hcpe").read_bytes() == b"".join(expected)
    values, board = iter(np.fromfile("b.psv", cshogi.PackedSfenValue)), cshogi.Board()
    for result, moves in enumerate(GAMES):
        game = cshogi.Board()
        for usi, value in zip(moves, values, strict=False):
            board.set_psfen(value["sfen"])
            assert board.sfen().split()[:3] == game.sfen().split()[:3]
            assert cshogi.move_to_usi(board.move_from_psv(value["move"])) == usi
            won = 0 if result == 0 else 1 if result == game.turn + 1 else -1
            assert (value["score"], value["game_result"]) == (-70, won)
            game.push_usi(usi)
    parsed = cshogi.CSA.Parser.parse_file("b.csa")
    assert [[cshogi.move_to_usi(move) for move in game.moves] for game in parsed] == GAMES
    assert (parsed[1].win, parsed[1].scores[:2]) == (cshogi.BLACK_WIN, [-70, 70])
    kif = cshogi.KIF.Parser.parse_file("b.kif/000002.kif")
    assert ([cshogi.move_to_usi(move) for move in kif.moves], kif.win) == (
        GAMES[1],
        cshogi.BLACK_WIN,
    )
    assert (here / "b.usi").read_text().splitlines() == [
        " ".join(["position startpos moves", *moves]) for moves in GAMES
    ]


def test_a_long_game_is_split_for_dlshogi(here):
    moves = next(game for seed in range(99) if len(game := random_game(seed, 600)) == 600)
    (here / "a.usi").write_text(f"startpos moves {' '.join(moves)} resign")
    convert("a.usi", "b.hcpe3")
    assert [len(game[1]) for game in games_in(here / "b.hcpe3")] == [512, 88]
    convert("b.hcpe3", "b.hcpe")
    assert (here / "b.hcpe").read_bytes() == hcpe_records(moves, score=0, result=2)


def test_folders_wildcards_and_archives(here):
    (here / "in/deep").mkdir(parents=True)
    (here / "in/deep/0.CSA").write_bytes(csa(0))
    (here / "in/.hidden.csa").write_bytes(b"junk")
    (here / "in/notes.md").write_bytes(b"my games")
    (here / "1.csa.gz").write_bytes(gzip.compress(csa(1)))
    with zipfile.ZipFile("in/棋譜.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/2.csa.xz", lzma.compress(csa(2)))
        archive.writestr("__MACOSX/x/2.csa", b"junk")
    for name in ("3.tar.xz", "4.tgz"):
        with tarfile.open(name, "w:xz" if "xz" in name else "w:gz") as archive:
            member = tarfile.TarInfo("./games/a.csa")
            member.size = len(content := csa(int(name[0])))
            archive.addfile(member, io.BytesIO(content))
    report = convert(["in", "[134].*"], "b.usi")
    assert (report["games"], report["skipped"]) == (5, {"unknown_format": 1})


def test_damage_costs_only_the_damaged_game(here):
    first, second, third = HCPE3
    (here / "b.hcpe3").write_bytes(first + second[:99] + third + second[:-1])
    (here / "c.csa.xz").write_bytes(lzma.compress(csa(0) + csa(1))[:-20])
    (here / "d.zip").write_bytes(b"PK")
    with tarfile.open("e.tar", "w") as archive:
        archive.add("a.hcpe3")
    (here / "e.tar").write_bytes((here / "e.tar").read_bytes()[:-7000].rstrip(b"\0") + bytes(600))
    notes = []
    report = convert(["b.hcpe3", "c.csa.xz", "d.zip"], "out.hcpe3", notify=notes.append)
    assert (here / "out.hcpe3").read_bytes().startswith(first + third)
    assert (report["games"], report["skipped"]) == (
        3,
        {"damaged": 1, "cut_off": 1, "unreadable": 2},
    )
    assert f"b.hcpe3: the game at byte {len(first)} is not hcpe3" in notes[0] and len(notes) == 5
    assert convert("e.tar", "out.hcpe3")["skipped"] == {"unreadable": 1}


def test_a_file_under_another_formats_extension_is_not_misread(here):
    convert("a.hcpe3", "b.psv")
    (here / "b.psv").rename("b.hcpe")
    notes = []
    assert convert(["a.hcpe3", "b.hcpe"], "c.usi", notify=notes.append)["games"] == 3
    assert notes == ["skipped b.hcpe: is not hcpe but psv; rename it"]


def test_comments_times_and_fields_survive(here):
    text = "棋戦\uff1a練習\n*start\n1 ７六歩(77) ( 1:05/00:01:05)\n*one\n*two\n**評価値=9\n2 投了\n"
    (here / "a.kifu").write_text(text, "utf-8")
    convert("a.kifu", "b.csa")
    convert("b.csa", "c.kif")
    ((*_, game),) = iter_records(here / "c.kif", refuse)
    assert (game.fields, game.comments) == ((("棋戦", "練習"),), ("start", "one\ntwo"))
    assert (game.seconds, game.scores) == ((65,), [9])


def test_a_comment_does_not_become_a_score_in_csa(here):
    (here / "a.kifu").write_text("1 ７六歩(77)\n* 30 minutes\n** 5 stars\n* why\n2 投了\n", "utf-8")
    convert("a.kifu", "b.csa")
    ((*_, game),) = iter_records(here / "b.csa", refuse)
    assert (game.scores, game.comments) == ([0], ("", " 30 minutes\n* 5 stars\n why"))


def test_positions_with_no_move_make_no_training_file(here):
    (here / "a.usi").write_text("startpos\n")
    with refused("no game to write; left out: empty 1"):
        convert("a.usi", "b.hcpe", unfinished_as_draws=True)
    assert not (here / "b.hcpe").exists()


def test_an_empty_side_of_the_split_is_told_of():
    notes = []
    convert("a.hcpe3", "b.hcpe", test_output="c.hcpe", test_share=0.001, notify=notes.append)
    assert notes == ["c.hcpe is empty: no game fell on its side; raise --test-share from 0.001"]


def test_filters_and_duplicates(here):
    games = [csa(0), csa(0), csa(1, rating=2000), csa(2, 5), csa(3, 60), csa(4, ending="%TIME_UP")]
    (here / "a.csa").write_bytes(b"".join([*games, csa(5, ending="%CHUDAN")]))
    limits = {"min_rating": 2500, "min_moves": 10, "max_moves": 50}
    report = convert("a.csa", "b.hcpe3", endings="resignation,unfinished", **limits)
    assert report["filtered"] == {"duplicate": 1, "rating": 1, "length": 2, "ending": 1}
    assert (report["games"], report["skipped"]) == (1, {"no_result": 1})
    assert convert("a.csa", "b.hcpe3", duplicates="keep", unfinished_as_draws=True)["games"] == 7
    assert convert(["a.hcpe3"] * 2, "b.hcpe")["games"] == 6
    assert convert("b.hcpe", "c.hcpe", duplicates="drop")["games"] == 3


def test_the_split_is_by_game_even_for_single_positions(here):
    (here / "a.hcpe").write_bytes(b"".join(hcpe_records(random_game(n, 8)) for n in range(60)) * 2)
    report = convert("a.hcpe", "train.hcpe3", test_output="test.hcpe", test_share=0.3)
    train, test = ({tuple(x[1]) for x in games_in(here / n)} for n in ("train.hcpe3", "test.hcpe"))
    assert not train & test and len(train | test) == 60
    assert 10 < len(test) < 28 and report["test_moves"] == 16 * len(test)


@pytest.mark.parametrize(
    ("inputs", "output", "settings", "cause"),
    [
        ("a.hcpe3", "a.hcpe3", {}, "is the input file"),
        ("a.hcpe3", "b.txt", {}, "the extension must be"),
        ("a.hcpe3", None, {"test_output": "b.usi"}, "output must be a path"),
        (None, "b.usi", {}, "inputs must be a path"),
        ("none*.csa", "b.usi", {}, "there is no such file"),
        ("a.hcpe3", "b.usi", {"min_rating": 1}, "no game to write; left out: rating 3"),
        ("a.hcpe3", "b.kif", {"endings": "mate"}, "an ending must be one of"),
        ("a.hcpe3", "b.usi", {"test_share": 0.5}, "needs --test-output"),
        ("a.hcpe3", "b.usi", {"test_output": "./b.usi"}, "a file of their own"),
    ],
)
def test_refusals_write_nothing(here, inputs, output, settings, cause):
    with refused(cause):
        convert(inputs, output, **settings)
    assert [path.name for path in here.iterdir()] == ["a.hcpe3"]


def test_a_record_is_kept_rather_than_its_analysis(here):
    (here / "games").mkdir()
    (here / "other.hcpe3").write_bytes(hcpe3_game(GAMES[0], score=500, result=1))
    (here / "own.hcpe3").write_bytes(hcpe3_game(GAMES[0], score=-70, result=1))
    convert("other.hcpe3", "games/a.analysis.kif")
    convert("own.hcpe3", "games/a.kif")
    assert convert("games", "b.csa")["filtered"] == {"duplicate": 1}
    assert games_in(here / "b.csa") == games_in(here / "games/a.kif")
    assert games_in(here / "b.csa") != games_in(here / "games/a.analysis.kif")
