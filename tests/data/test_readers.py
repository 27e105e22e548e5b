import gzip
import lzma
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.games import TWO_PIECE_HANDICAP, hcpe3_game, hcpe_records, random_game

from dlshogi_py import Board, UserError
from dlshogi_py.data import compression, readers
from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.readers import iter_positions, read_samples
from dlshogi_py.rules.notation import format_move

MOVES = random_game(0, 20)
HCPE, HCPE3 = hcpe_records(MOVES), hcpe3_game(MOVES)
HCP = b"".join(HCPE[start : start + 32] for start in range(0, len(HCPE), 38))
KINDS = pytest.mark.parametrize(
    ("name", "content"), [("a.hcpe", HCPE), ("a.hcpe3", HCPE3)], ids=["hcpe", "hcpe3"]
)
PACKERS = {"": bytes, ".xz": lzma.compress, ".gz": gzip.compress}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def first_moves(*paths):
    samples = read_samples(paths)
    return [
        format_move(int(move)) for move in samples.candidates["move"][samples.positions["first"]]
    ]


def patched(content, offset, patch):
    return content[:offset] + patch + content[offset + len(patch) :]


@KINDS
@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("rename", [str, str.upper, lambda name: "games-001"])
def test_plain_and_compressed_under_any_name(write, name, content, suffix, rename):
    path = write(rename(name) + suffix.upper(), PACKERS[suffix](content))
    assert first_moves(path) == MOVES
    assert np.concatenate(list(iter_positions(path))).tobytes() == HCP


@KINDS
@pytest.mark.parametrize("suffix", PACKERS)
def test_records_that_straddle_chunks(write, monkeypatch, name, content, suffix):
    monkeypatch.setattr(compression, "CHUNK_BYTES", 53)
    assert first_moves(write(name + suffix, PACKERS[suffix](content * 3))) == MOVES * 3
    offset = f"at byte {3 * len(content)} is not"
    with pytest.raises(UserError, match=offset):
        read_samples([write(name + suffix, PACKERS[suffix](content * 3 + bytes(38)))])


@pytest.mark.parametrize("suffix", [".xz", ".gz"])
@pytest.mark.parametrize("padding", [b"", bytes(8)])
def test_joined_archives_are_read_to_the_end(write, suffix, padding):
    part = PACKERS[suffix](HCPE3) + padding
    assert first_moves(write("a.hcpe3" + suffix, part * 3)) == MOVES * 3


@pytest.mark.parametrize("suffix", [".xz", ".gz"])
def test_damage_in_any_part_of_a_joined_archive_is_an_error(write, suffix):
    part = PACKERS[suffix](HCPE3)
    for bad in (part[:-5], patched(part, 60, b"\xff\0\xff\0"), b"not an archive at all"):
        for content in (bad, part + bad):
            with pytest.raises(UserError, match=f"a.hcpe3{suffix}: "):
                read_samples([write("a.hcpe3" + suffix, content)])


def test_several_files_keep_their_own_candidates(write):
    other = random_game(1, 9, TWO_PIECE_HANDICAP)
    paths = write("a.hcpe3", hcpe3_game(other, TWO_PIECE_HANDICAP)), write("b.hcpe", HCPE)
    assert first_moves(*paths) == other + MOVES


@KINDS
def test_a_cut_off_file(write, name, content):
    for kept in (1, 33, 37, len(content) - 1):
        start = len(content) + (kept // 38 * 38 if name == "a.hcpe" else 0)
        with pytest.raises(UserError, match=f"{name}: is cut off: the record at byte {start} "):
            read_samples([write(name, content + content[:kept])])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.hcpe", b"", "is empty"),
        ("a.hcpe3.xz", lzma.compress(b""), "is empty"),
        ("a.hcpe", patched(HCPE, 38, bytes(32)), "byte 38 is not hcpe: the kings"),
        ("a.hcpe", patched(HCPE, 34, b"\1\0"), "byte 0 is not hcpe: its move is illegal"),
        ("a.hcpe", patched(HCPE, 36, b"\3"), "its result"),
        ("a.hcpe3", patched(HCPE3, 34, b"\3"), "its result"),
        ("a.hcpe3", patched(HCPE3, 36, b"\xff\xff"), "a move played in it is illegal"),
        ("a.hcpe3", patched(HCPE3, 40, struct.pack("<H", 594)), "more than 593"),
        ("a.hcpe3", patched(HCPE3, 42, b"\xff\xff"), "a candidate move in it is illegal"),
        ("a.hcpe", HCPE3, "is not hcpe"),
        ("a.hcpe3", HCPE, "is not hcpe3"),
        ("a.dat", b"1 7g7f\n" * 20, "is not a game record or a training file"),
        ("a.hcp", HCP, "holds positions alone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(write, name, content, cause):
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        read_samples([write(name, content)])


def test_a_missing_file_or_an_empty_folder(tmp_path):
    with pytest.raises(UserError, match=r"missing\.hcpe: cannot be read"):
        read_samples([tmp_path / "missing.hcpe"])
    with pytest.raises(UserError, match="no position with a move to learn"):
        read_samples([tmp_path])


@pytest.mark.slow
@given(st.integers(0, len(HCPE3) - 1), st.binary(min_size=1, max_size=3))
def test_any_damage_gives_an_error_or_usable_samples(tmp_path_factory, offset, patch):
    path = tmp_path_factory.getbasetemp() / "damaged.hcpe3"
    path.write_bytes(patched(HCPE3, offset, patch))
    try:
        samples = read_samples([path])
    except UserError as error:
        assert "damaged.hcpe3" in str(error)
    else:
        assert np.allclose(make_batch(samples, np.arange(len(samples))).policy.sum(axis=1), 1)


def test_flags_beside_the_result_are_ignored(write):
    records = hcpe_records(MOVES[:2], result=2 | 0x08)
    game = hcpe3_game(MOVES[:2], result=0x04)
    samples = read_samples([write("a.hcpe2", records), write("b.hcpe3", game)])
    assert (samples.positions["marks"] & 3).tolist() == [0, 2, 1, 1]


def test_moves_without_visits_give_no_sample(write):
    game = hcpe3_game(MOVES[:4], visits={0: {}, 2: {MOVES[2]: 0}})
    assert first_moves(write("a.hcpe3", hcpe3_game([]) + game)) == [MOVES[1], MOVES[3]]
    with pytest.raises(UserError, match="no position with a move to learn"):
        read_samples([write("a.hcpe3", hcpe3_game(MOVES[:1], visits={0: {}}))])


@pytest.mark.parametrize(
    ("sfen", "moves", "kept"),
    [
        pytest.param("8k/9/9/9/9/9/9/9/K5R2 b - 1", "3i4i 1a1b 4i3i 1b1a", 3, id="repetition"),
        pytest.param("8k/9/9/9/9/9/9/9/K6R1 b - 1", "2i1i 1a2a 1i2i 2a1a", 4, id="checks"),
        pytest.param(
            "4k4/9/9/9/9/9/9/9/4K4 b P 1", "P*5b 5a5b 5i4i 5b4a 4i5i 4a5a", 5, id="worse hand"
        ),
    ],
)
def test_a_move_back_to_an_earlier_board_is_dropped_unless_by_checks(write, sfen, moves, kept):
    assert first_moves(write("a.hcpe3", hcpe3_game(moves.split(), sfen))) == moves.split()[:kept]


def test_the_limit_on_positions(write, monkeypatch):
    monkeypatch.setattr(readers, "MAX_SAMPLES", 20)
    path = write("a.hcpe", HCPE)
    assert len(read_samples([path])) == 20
    with pytest.raises(UserError, match="limit of 20 positions"):
        read_samples([path, path])


@pytest.mark.parametrize("suffix", PACKERS)
def test_hcp_files(write, monkeypatch, suffix):
    monkeypatch.setattr(compression, "CHUNK_BYTES", 53)
    hcps = np.concatenate(list(iter_positions(write("a.hcp" + suffix, PACKERS[suffix](HCP)))))
    assert hcps.tobytes() == HCP
    assert hcps[0].tobytes() == Board().hcp()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (HCP[:70], "is cut off: the record at byte 64"),
        (patched(HCP, 96, bytes(32)), "the record at byte 96 is not hcp"),
    ],
    ids=["empty", "cut", "damaged"],
)
def test_a_bad_hcp_file_names_the_place(write, content, cause):
    with pytest.raises(UserError, match=f"a.hcp: {cause}"):
        list(iter_positions(write("a.hcp", content)))


def test_positions_need_no_result_and_no_move(write):
    path = write("a.usi", f"startpos moves {' '.join(MOVES)}\n{TWO_PIECE_HANDICAP}\n".encode())
    hcps = np.concatenate(list(iter_positions(path)))
    assert hcps.tobytes() == HCP + Board(TWO_PIECE_HANDICAP).hcp()
    with pytest.raises(UserError, match="line 1: the game has no result; `dlshogi-py convert`"):
        read_samples([path])


def test_a_puzzle_gives_no_position(write):
    with pytest.raises(UserError, match="one king; `dlshogi-py convert`"):
        list(iter_positions(write("a.sfen", b"4k4/9/9/9/9/9/9/9/9 b G 1")))
