"""dlshogi's encodings, against the output of dlshogi and cshogi."""

import gzip
import json

import numpy as np
import pytest

from dlshogi_py import Board
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move, parse_move


@pytest.fixture(scope="module")
def vectors(test_data):
    with gzip.open(test_data / "vectors/positions.jsonl.gz", "rt") as lines:
        entries = [json.loads(line) for line in lines]
    assert len(entries) == 600
    return [(Board(entry["sfen"]), entry) for entry in entries]


def bits(text, count):
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), bitorder="little")[:count]


@pytest.mark.slow
def test_moves_with_their_labels_and_16_bit_forms(vectors):
    for board, entry in vectors:
        ours = [[m, board.move_label(m), parse_move(m)] for m in sorted(board.legal_moves())]
        assert ours == [move[:3] for move in entry["moves"]], entry["id"]


def test_moves_that_dlshogis_search_omits(vectors):
    for board, entry in vectors:
        kept = [move[0] for move in entry["moves"] if move[0] not in entry["dlshogi_search_omits"]]
        assert sorted(map(format_move, game_of(board).useful_moves())) == kept, entry["id"]


def test_sfen_and_hcp(vectors):
    for board, entry in vectors:
        assert board.sfen() == entry["sfen"]
        assert board.hcp().hex() == entry["hcp"], entry["id"]
        restored = Board.from_hcp(bytes.fromhex(entry["hcp"]))
        assert restored.sfen().split()[:3] == entry["sfen"].split()[:3]


@pytest.mark.parametrize(("field", "planes"), [("input2", 57), ("input2_nyugyoku", 119)])
def test_planes(vectors, field, planes):
    for board, entry in vectors:
        input1, input2 = board.features(nyugyoku=planes == 119)
        assert np.array_equal(input1, bits(entry["input1"], 5022).reshape(62, 9, 9)), entry["id"]
        expected = bits(entry[field], planes).repeat(81).reshape(planes, 9, 9)
        assert np.array_equal(input2, expected), entry["id"]


def test_check_and_declaration(vectors):
    for board, entry in vectors:
        assert board.in_check() == entry["in_check"], entry["id"]
        assert board.declaration() == ("win" if entry["can_declare"] else None), entry["id"]


def test_hcp_with_missing_pieces(test_data):
    entries = json.loads((test_data / "vectors/missing_pieces.json").read_text())
    assert len(entries) == 4
    for entry in entries:
        assert Board(entry["sfen"]).hcp().hex() == entry["hcp"]
        assert Board.from_hcp(bytes.fromhex(entry["hcp"])).sfen() == entry["sfen"]
