"""`convert` position by position: choosing, merging, shuffling, drawing and splitting."""

import errno
import gzip
import io
import random
import struct
from collections import Counter
from pathlib import Path

import pytest
from support.commands import command, refusal, result
from support.games import MATSURI, hcpe3_game, hcpe_records, random_game
from support.positions import (
    MARK,
    UNKNOWN,
    averages,
    plies_in,
    records_in,
    varied_games,
    win_rate,
)
from support.refusals import refused

from dlshogi_py import Board, Samples, convert, read_games
from dlshogi_py.data import outputs, positions
from dlshogi_py.data.rows import Cutter, encode, first_rows
from dlshogi_py.data.sorting import Sorter

GAMES = varied_games(60) + varied_games(20, seed=1, opponent=MARK | 1)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(positions, "RUN_BYTES", 3000)  # so that there are many runs to merge
    Path("a.hcpe3").write_bytes(b"".join(GAMES))


def labels(*paths):
    return [ply.labels for ply in plies_in(*paths)]


def listed():
    return sorted(path.name for path in Path().iterdir())


def test_start_positions_are_chosen_by_move_and_score():
    report = convert("a.hcpe3", "b.hcp", from_move=3, to_move=7, max_score=400)
    early = [x for x in plies_in("a.hcpe3") if 3 <= x.number <= 7]
    assert records_in("b.hcp", 32) == [x.hcp for x in early if 0 < abs(x.score) <= 400]
    assert report["positions"] == len(records_in("b.hcp", 32)) > 50
    assert report["positions_left_out"] == {
        "move_number": 80 * 7,
        "no_score": sum(x.score == 0 for x in early),
        "score": sum(abs(x.score) > 400 for x in early),
    }
    convert("b.hcp", "c.hcp", unique=True)
    assert records_in("c.hcp", 32) == list(dict.fromkeys(records_in("b.hcp", 32)))


def test_a_records_move_numbers_and_level_scores_count():
    moves = random_game(0, 4, MATSURI)
    Path("a.usi").write_text(f"sfen {MATSURI[:-1]}50 moves {' '.join(moves)}")
    convert("a.usi", "b.sfen", from_move=53)
    boards = [Board.from_usi(f"sfen {MATSURI[:-1]}50 moves {' '.join(moves[:n])}") for n in (3, 4)]
    assert Path("b.sfen").read_text() == "".join(f"position sfen {x.sfen()}\n" for x in boards)
    Path("a.csa").write_text("PI\n+\n+7776FU\n'** 0\n-3334FU\n+2726FU\n'** 90\n%TORYO\n")
    convert("a.csa", "b.hcp", max_score=50)
    assert Path("b.hcp").read_bytes() == Board().hcp()


def test_a_move_number_that_is_not_known_is_not_guessed():
    moves = random_game(0, 9)
    Path("a.hcpe").write_bytes(hcpe_records(moves) + hcpe_records(moves)[38 * 4 :])
    report = convert("a.hcpe", "b.hcp", to_move=2)
    assert (report["positions"], report["positions_left_out"]["no_move_number"]) == (2, 5)
    convert("a.hcpe3", "b.hcpe3", shuffle=True)
    convert("b.hcpe3", "b.hcp", to_move=5, unique=True)
    assert Path("b.hcp").read_bytes() == Board().hcp()
    with refused("no position to write.*whose move number is known"):
        convert("b.hcpe3", "c.hcp", from_move=2)


def test_a_shuffle_keeps_every_label_and_is_seeded():
    for name, seed in zip("bcd", (1, 1, 2), strict=True):
        convert("a.hcpe3", f"{name}.hcpe3", shuffle=True, seed=seed)
    assert sorted(labels("b.hcpe3")) == sorted(labels("a.hcpe3")) == sorted(labels("d.hcpe3"))
    assert labels("a.hcpe3") != labels("b.hcpe3") == labels("c.hcpe3") != labels("d.hcpe3")


@pytest.mark.parametrize("source", ["a.hcpe3", "a.hcpe", "a.psv", "a.csa"])
@pytest.mark.parametrize(("suffix", "size"), [(".hcpe", 38), (".psv", 40)])
def test_a_shuffle_has_the_records_of_a_plain_conversion(source, suffix, size):
    if source != "a.hcpe3":
        convert("a.hcpe3", source)
    convert(source, f"b{suffix}")
    convert(source, f"c{suffix}", shuffle=True)
    convert(source, f"d{suffix}", shuffle=True, max_moves=999)  # which reads each game as a Record
    assert sorted(records_in(f"b{suffix}", size)) == sorted(records_in(f"c{suffix}", size))
    assert Path(f"c{suffix}").read_bytes() == Path(f"d{suffix}").read_bytes()


def test_a_position_with_a_score_alone_stays_one():
    lone = Board().hcp() + struct.pack("<hHBx", 55, 0, UNKNOWN)
    Path("a.hcpe").write_bytes(lone + hcpe_records(["7g7f", "3c3d"])[38:])
    convert("a.hcpe", "b.hcpe", unique=True)
    assert Path("b.hcpe").read_bytes() == Path("a.hcpe").read_bytes()
    assert convert("a.hcpe", "b.hcpe3", unique=True)["positions_left_out"] == {"no_move": 1}


@pytest.mark.parametrize("flag", ["shuffle", "unique"])
def test_a_move_into_a_recurrence_does_not_become_a_target(flag):
    Path("a.hcpe3").write_bytes(hcpe3_game(["7g7f", "3c3d", "2h3h", "8b7b", "3h2h", "7b8b"]))
    convert("a.hcpe3", "b.hcpe3", **{flag: True})
    assert len(Samples("b.hcpe3")) == len(Samples("a.hcpe3")) == 5
    convert("a.hcpe3", "a.hcpe")  # in which every record is a sample
    convert("a.hcpe", "c.hcpe3", **{flag: True})
    assert len(Samples("c.hcpe3")) == len(Samples("a.hcpe")) == 6


def test_merged_labels_are_the_averages():
    report, expected = convert("a.hcpe3", "b.hcpe3", unique=True), averages(plies_in("a.hcpe3"))
    merged = plies_in("b.hcpe3")
    assert [x.hcp for x in merged] == list(expected)
    assert report["positions_left_out"] == {"merged": 80 * 12 - len(expected)}
    for ply, (policy, rate, outcome) in zip(merged, expected.values(), strict=True):
        assert ply.policy == pytest.approx(policy, abs=3e-5)
        assert (win_rate(ply.score) if ply.score else None) == pytest.approx(rate, abs=4e-4)
        assert (None if ply.result == UNKNOWN else ply.result & 3) == outcome
    policies, rates, outcomes = zip(*expected.values(), strict=True)
    assert {} in policies and None in rates and {*outcomes} == {None, 0, 1, 2}
    convert("a.hcpe3", "c.hcpe3", unique=True, shuffle=True)
    assert labels("c.hcpe3") != labels("b.hcpe3")
    assert sorted(labels("c.hcpe3")) == sorted(labels("b.hcpe3"))


def test_a_merged_hcpe_has_the_likeliest_move_and_a_level_score_is_a_score():
    moves = [(["7g7f"], 300), (["2g2f"], -300), (["2g2f"], 0)]
    Path("a.hcpe").write_bytes(b"".join(hcpe_records(x, score=score) for x, score in moves))
    convert("a.hcpe", "b.hcpe", unique=True)
    assert Path("b.hcpe").read_bytes() == hcpe_records(["2g2f"], score=1)


def test_a_merged_score_is_marked_only_if_all_of_its_scales_are_known():
    marked = bytearray(hcpe3_game(["7g7f", "3c3d", "2g2f"]))
    marked[35] = MARK
    unscored = hcpe3_game(["7g7f", "3c3d"], score=0)
    Path("a.hcpe3").write_bytes(unscored + marked + hcpe3_game(["7g7f"]))
    convert("a.hcpe3", "b.hcpe3", unique=True)
    assert [(x.score, x.opponent) for x in plies_in("b.hcpe3")] == [(100, 0), *[(100, MARK)] * 2]


@pytest.mark.slow
def test_each_source_is_merged_on_its_own_scale(notes):
    chance, after = random.Random(0), hcpe_records(["7g7f", "3c3d", "2g2f"])[76:108]
    for name, scale in (("b.hcpe", 200), ("c.hcpe", 1500)):
        scores = [round(scale * chance.uniform(-3, 3)) for _ in range(25_000)]
        won = [chance.random() < win_rate(score, scale) for score in scores]
        tails = (struct.pack("<hHBx", x, 1934, 2 - w) for x, w in zip(scores, won, strict=True))
        own = hcpe_records(["2g2f"], score=scale)
        Path(name).write_bytes(b"".join(after + tail for tail in tails) + own)
    report = convert(["b.hcpe", "c.hcpe"], "d.hcpe3", unique=True)
    assert report["score_scales"] == pytest.approx({"b.hcpe": 200, "c.hcpe": 1500}, rel=0.05)
    start = plies_in("d.hcpe3")[1]
    assert start.score == pytest.approx(756, rel=0.05) and start.opponent == MARK
    assert not notes
    convert(["b.hcpe", "c.hcpe"], "d.hcpe", shuffle=True)
    assert "convert them apart" in notes[0]


def rows_of(games):
    cutter = Cutter([".hcpe3"])
    for game in games:
        cutter.add(game, 1, "hcpe3")
    return cutter.take()[0]


def sorted_rows(rows, order, seed=0, run_bytes=300, wanted=0):
    sorter = Sorter(io.BytesIO(), order, seed, run_bytes, wanted)
    sorter.add(rows)
    return b"".join(iter(sorter.take, b""))


def numbers_of(rows):
    return tuple(encode(rows, False, ".psv", lambda _, number: bytes([number]))[0])


def test_runs_longer_than_a_read_are_merged_without_loss():
    rows = rows_of(GAMES * 20)
    mixed = sorted_rows(rows, "random", run_bytes=400_000)
    back = sorted_rows(mixed, "input", run_bytes=400_000)
    content = [encode(x, False, ".hcpe3", None)[0] for x in (rows, mixed, back)]
    assert len(rows) > 1 << 20 and content[0] == content[2] != content[1]
    assert mixed == sorted_rows(rows, "random", run_bytes=1 << 30)
    for wanted in (1, 1000):
        kept = sorted_rows(rows, "random", wanted=wanted)
        assert first_rows(kept, wanted) == first_rows(mixed, wanted) and len(kept) < len(rows) / 3


@pytest.mark.parametrize("order", ["random", "position"])
def test_every_order_is_as_likely(order):
    rows = rows_of([hcpe3_game(random_game(0, 4))])
    counts = Counter(numbers_of(sorted_rows(rows, order, seed, 140)) for seed in range(4800))
    # Chi-squared with 23 degrees of freedom passes 50 once in a thousand times.
    assert len(counts) == 24 and sum((n - 200) ** 2 / 200 for n in counts.values()) < 50


def test_a_sample_is_the_beginning_of_the_shuffle_in_its_first_order(notes):
    for unique in (False, True):
        convert("a.hcpe3", "all.hcpe", unique=unique, from_move=1)
        convert("a.hcpe3", "mixed.hcpe", unique=unique, shuffle=True, seed=5)
        convert("a.hcpe3", "b.hcpe", unique=unique, sample=100, seed=5)
        convert("a.hcpe3", "c.hcpe", unique=unique, sample=100, seed=5, shuffle=True)
        assert records_in("c.hcpe", 38) == records_in("mixed.hcpe", 38)[:100]
        assert sorted(records_in("b.hcpe", 38)) == sorted(records_in("c.hcpe", 38))
        remaining = iter(records_in("all.hcpe", 38))
        assert all(record in remaining for record in records_in("b.hcpe", 38))
    assert not notes
    assert convert("a.hcpe3", "b.hcp", sample=5000)["positions"] == 960
    assert notes == ["there are only 960 positions to draw, so all are written"]


@pytest.mark.parametrize(
    "flags",
    [{"unique": True}, {"shuffle": True}, {"to_move": 99}, {"unique": True, "shuffle": True}],
    ids=str,
)
def test_no_position_or_label_of_a_test_game_reaches_training(flags):
    convert("a.hcpe3", "b.hcpe3", test_output="c.hcpe3", test_share=0.3)
    convert("b.hcpe3", "alone.hcpe3", **flags)
    report = convert("a.hcpe3", "d.hcpe3", test_output="e.hcpe3", test_share=0.3, **flags)
    assert sorted(labels("d.hcpe3")) == sorted(labels("alone.hcpe3"))
    trained, tests = {x.hcp for x in plies_in("b.hcpe3")}, [x.hcp for x in plies_in("c.hcpe3")]
    kept = [hcp for hcp in tests if hcp not in trained]
    assert sorted(x.hcp for x in plies_in("e.hcpe3")) == sorted(
        set(kept) if "unique" in flags else kept
    )
    assert report["positions_left_out"]["also_in_training"] == len(tests) - len(kept) > 0


@pytest.mark.parametrize("unique", [False, True])
def test_a_sample_counts_for_training_and_thins_the_tests_alike(unique):
    how = {"test_output": "c.hcp", "test_share": 0.4, "unique": unique}
    whole = convert("a.hcpe3", "b.hcp", **how)
    half = convert("a.hcpe3", "b.hcp", sample=whole["positions"] // 2, **how)
    assert len(records_in("b.hcp", 32)) == whole["positions"] // 2
    assert half["test_positions"] == pytest.approx(whole["test_positions"] / 2, rel=0.3)
    assert not {*records_in("b.hcp", 32)} & {*records_in("c.hcp", 32)}


@pytest.mark.parametrize("flags", [{}, {"shuffle": True}, {"unique": True}], ids=str)
@pytest.mark.parametrize("suffix", [".hcpe3", ".hcpe", ".hcp", ".usi"])
def test_the_parts_of_a_split_are_the_whole_file(flags, suffix):
    convert("a.hcpe3", f"b{suffix}", **flags)
    names = convert("a.hcpe3", f"c.1{suffix}.gz", split=7, **flags)["outputs"]
    assert names == [f"c.1-00{n}-of-007{suffix}.gz" for n in range(1, 8)]
    assert listed() == ["a.hcpe3", f"b{suffix}", *names]
    parts = [gzip.decompress(Path(name).read_bytes()) for name in names]
    assert b"".join(parts) == Path(f"b{suffix}").read_bytes()
    if suffix == ".hcp":
        assert max(map(len, parts)) - min(map(len, parts)) <= 32


@pytest.mark.parametrize("suffix", [".hcpe3", ".csa"])
def test_a_split_keeps_games_whole(suffix, notes):
    names = convert("a.hcpe3", f"b{suffix}", split=3)["outputs"]
    parts = [[game.moves for game in read_games(name)] for name in names]
    assert list(map(len, parts)) == [26, 27, 27] and not notes
    assert [game for part in parts for game in part] == [x.moves for x in read_games("a.hcpe3")]
    convert("a.hcpe3", f"b{suffix}", split=2)
    assert notes == [f"parts of another split lie beside these, such as b-001-of-003{suffix}"]


@pytest.mark.parametrize("flags", [{}, {"shuffle": True}], ids=str)
def test_a_full_disk_at_the_last_part_leaves_no_file(monkeypatch, flags):
    real = outputs.open_staged

    def fake(path):
        if "003-of" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path)

    monkeypatch.setattr(outputs, "open_staged", fake)
    Path("c.hcpe").write_bytes(b"mine")
    with refused("cannot write .*No space left"):
        convert("a.hcpe3", "b.hcpe", split=3, test_output="c.hcpe", test_share=0.3, **flags)
    assert listed() == ["a.hcpe3", "c.hcpe"] and Path("c.hcpe").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o b.csa --shuffle", "holds whole games; with --shuffle"),
        ("-o b.hcp --test-output c.kif", "holds whole games; with an .hcp"),
        ("-o b.kif --split 2", "leave out --split"),
        ("-o b.hcpe3 --split 81", "too many: b.hcpe3 would hold 80"),
        ("-o b.hcp --from-move 9 --to-move 8", "no move is from 9 to 8"),
        ("-o b.hcp --from-move 99", "no position to write; left out: move number 960"),
        ("-o b.hcp --sample 0", "sample must be from 1"),
        ("-o b.hcp --split 1 --test-output b-001-of-001.hcp", "a file of their own"),
    ],
)
def test_refusals(flags, words):
    assert words in refusal(f"convert a.hcpe3 {flags}")
    assert listed() == ["a.hcpe3"]


def test_a_part_never_replaces_an_input():
    convert("a.hcpe3", "b.hcpe3", split=2)
    with refused("is the input file"):
        convert("b-*", "b.hcpe3", split=2, shuffle=True)


def test_the_command_and_its_progress():
    line = "convert a.hcpe3 -o b.hcpe --unique --shuffle --sample 50 --split 2 --seed 3"
    assert result(line)["positions"] == 50
    assert "b-001-of-002.hcpe to b-002-of-002.hcpe" in command(line).out
    told = []
    convert("a.hcpe3", "b.hcpe", unique=True, progress=lambda *x: told.append(x))
    assert [task.split()[0] for task, done, total in told if done == total > 0] == [
        *("converting:", "finding", "writing")
    ]
