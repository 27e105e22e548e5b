"""YaneuraOu's .pack, and the cache files of dlshogi's trainer."""

import lzma
import random
from pathlib import Path

import cshogi
import numpy as np
import pytest
from rsshogi.record import decode_pack, write_pack
from support.games import MATSURI, START, hcp_of, hcpe3_game, move16, random_game
from support.positions import MARK, UNKNOWN, cache_file, pack_game, plies_in

from dlshogi_py import Board, Samples, convert, read_games
from dlshogi_py.data.foreign import CacheReader, PackReader
from dlshogi_py.data.readers import iter_hcpe3_games, iter_positions, read_samples
from dlshogi_py.data.skips import refuse
from dlshogi_py.data.validate import Validator

LATE = MATSURI[:-1] + "77"
GAMES = [(random_game(n, 40, sfen), sfen) for n, sfen in enumerate((START, LATE, START))]
PACKS = [pack_game(*game, scores=range(-50, -10), result=n) for n, game in enumerate(GAMES)]
BOARDS = [cshogi.Board(START), cshogi.Board(MATSURI)]
PAWN, ROOK, DROP = (move16(BOARDS[x == "G*5b"], x) for x in ("7g7f", "2h5h", "G*5b"))
CACHED = [
    (hcp_of(BOARDS[0]), 2.4, 4.0, 4, {ROOK: 1.0, PAWN: 3.0}),
    (hcp_of(BOARDS[1]), 0.2, 1.0, 1, {DROP: 1.0}),
    (hcp_of(BOARDS[1]), 0.5, 0.0, 1, {DROP: 1.0}),
    (hcp_of(BOARDS[0]), 1.0, 0.5, 1, {PAWN: 1.0}),
    (hcp_of(BOARDS[0]), 0.0, 1.0, 2, {PAWN: 2.0}),
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fed(kind, content, step):
    faults = []
    reader = kind(lambda reason, _: faults.append(reason))
    games = [x for at in range(0, len(content), step) for x in reader.feed(content[at : at + step])]
    return games + (reader.finish() or []), faults


@pytest.mark.parametrize("name", ["a.pack", "a.data", "a.PACK.xz"])
def test_a_pack_is_read(name):
    content = b"".join(PACKS)
    Path(name).write_bytes(lzma.compress(content) if name.endswith("xz") else content)
    games = list(read_games(name))
    assert [(list(x.moves), x.start) for x in games] == GAMES
    assert [x.result for x in games] == ["draw", "black", "white"]
    assert games[0].scores == tuple(range(-50, -10))
    convert(name, "b.hcpe3")
    ours, converted = Samples(name)[:], Samples("b.hcpe3")[:]
    assert all(np.array_equal(ours[key], converted[key]) for key in ours)
    assert convert(name, "b.hcp", from_move=77, to_move=77)["positions"] == 1
    assert Path("b.hcp").read_bytes() == Board(MATSURI).hcp()


def test_rsshogi_agrees_on_a_pack():
    content = b"".join(pack_game(*x, result=1 + len(x[0]) % 2) for x in GAMES)
    theirs = decode_pack(content)
    Path("a.pack").write_bytes(write_pack(theirs))
    assert [[x.move.to_usi() for x in game.moves] for game in theirs] == [x for x, _ in GAMES]
    assert [(list(x.moves), x.start) for x in read_games("a.pack")] == GAMES


@pytest.mark.parametrize(
    ("result", "reason", "ending", "byte"),
    [
        (1, 0, "resignation", 1),
        (0, 1, "repetition", 4),
        (0, 2, "move_limit", 16),
        (0, 3, "unfinished", UNKNOWN),
        (2, 4, "time", 2),
        (2, 10, "declaration", 10),
        (0, 11, "impasse", 0),
        (1, 3, "other", 1),
        (0, 99, "other", 0),
    ],
)
def test_a_packs_ending(result, reason, ending, byte):
    Path("a.pack").write_bytes(pack_game(["7g7f"], result=result, reason=reason))
    assert next(read_games("a.pack")).ending == ending
    convert("a.pack", "b.hcpe3", endings=ending)
    assert Path("b.hcpe3").read_bytes() == hcpe3_game(["7g7f"], result=byte)


def test_a_long_packed_game_is_cut_for_dlshogi():
    Path("a.pack").write_bytes(pack_game(["2h3h", "8b7b", "3h2h", "7b8b"] * 130) * 2)
    parts = iter_hcpe3_games(Path("a.pack"), refuse, seen=set())
    assert [(game[32] | game[33] << 8, n) for game, n in parts] == [(512, 1), (8, 513)] * 2


@pytest.mark.parametrize("step", [1, 7, 10_000])
def test_reading_a_pack_goes_on_after_damage(step):
    sound, _ = fed(PackReader, b"".join(PACKS), 10_000)
    content = PACKS[0] + PACKS[1][:50] + b"\xff" + PACKS[1][50:] + PACKS[2] + PACKS[0][:-1]
    assert fed(PackReader, content, step) == ([sound[0], sound[2]], ["damaged", "cut_off"])


@pytest.mark.parametrize("name", ["train.cache", "cache", "cache.bin"])
def test_a_cache_is_read(name):
    Path(name).write_bytes(cache_file(CACHED))
    samples = Samples(name)[:]
    assert samples["policy"][0, Board().move_label("7g7f")] == pytest.approx(0.75, abs=1e-4)
    assert samples["value"] == pytest.approx([0.6, 0.2, 0, 1, 0], abs=4e-4)
    assert samples["has_result"].tolist() == [True, True, True, True, False]
    assert samples["result"][:4].tolist() == [1, 1, 0, 0.5]
    convert(name, "b.hcpe3")
    plies = plies_in("b.hcpe3")
    assert [x.result for x in plies] == [1, 2, 1, 0, UNKNOWN]
    assert [x.score for x in plies] == [307, -1048, 0, 30_000, -30_000]
    assert (plies[0].move, plies[0].opponent) == (PAWN, MARK)
    assert len(read_samples([Path(name)])) == sum(map(len, iter_positions(Path(name)))) == 5


def test_a_cache_is_read_in_pieces_of_any_size():
    whole = fed(CacheReader, content := cache_file(CACHED), 10_000)
    assert len(whole[0]) == 5 and all(fed(CacheReader, content, n) == whole for n in (1, 8, 45))
    assert fed(CacheReader, cache_file(CACHED[:1]), 3) == (whole[0][:1], [])
    assert fed(CacheReader, cache_file(CACHED * 2000), 50_001) == (whole[0] * 2000, [])


def test_a_cache_that_is_cut_off_or_joined_never_passes_in_silence():
    content = cache_file(CACHED[::-1])
    sound = fed(CacheReader, content, 999)[0]
    for damaged in (*(content[:size] for size in range(16, len(content))), content * 2):
        games, faults = fed(CacheReader, damaged, 999)
        assert len(faults) == 1 and games == sound[: len(games)] != sound


@pytest.mark.parametrize(
    "bad",
    [
        (bytes(32), 0.5, 0.5, 1, {PAWN: 1}),
        (CACHED[0][0], float("nan"), 0.5, 1, {PAWN: 1}),
        (CACHED[0][0], 0, 0, 0, {PAWN: 1}),
        (CACHED[0][0], 0.5, 0.5, 1, {DROP: 1}),
        (CACHED[0][0], 0.5, 0.5, 1, {PAWN: float("inf")}),
        (CACHED[0][0], 0.5, 0.5, 1, {}),
    ],
)
def test_a_bad_position_of_a_cache_is_skipped(bad):
    games, faults = fed(CacheReader, cache_file([bad, *CACHED]), 999)
    assert (len(games), faults) == (5, ["damaged"])


@pytest.mark.parametrize("kind", [PackReader, CacheReader])
def test_whatever_is_read_from_mutated_files_is_sound(kind):
    chance, accepted = random.Random(0), 0
    for _ in range(500):
        content = bytearray(b"".join(PACKS) if kind is PackReader else cache_file(CACHED))
        for _ in range(chance.choice((1, 1, 5))):
            content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        for game in fed(kind, bytes(content), chance.randrange(1, 300))[0]:
            game = game[0] if kind is PackReader else game
            assert Validator("hcpe3", pytest.fail).feed(game) == [game]
            accepted += 1
    assert accepted > 500
