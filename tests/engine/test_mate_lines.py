import json

import pytest

from dlshogi_py import Board, Engine

MATED_IN_10 = (
    "+P2+Rb1gnl/7k1/n1p1+Bp1pp/p5p2/1p1pP2P1/2+s6/PsNGSPP1P/3KG4/L5RNL b SL3Pg 83 moves 5c3a"
)


def mates_with_whole_lines(engine, position, nodes):
    mates = [x for x in engine.analyze(Board.from_usi(position), nodes=nodes).candidates if x.mate]
    for found in mates:
        board = Board.from_usi(position)
        for move in found.line:
            board.push(move)
        assert board.outcome().reason == "checkmate", (position, found)
        assert len(found.line) <= abs(found.mate) and len(found.line) % 2 == found.mate % 2
    return [found.mate for found in mates]


@pytest.mark.parametrize("solver", [0, 33])
def test_a_mate_scores_line_goes_on_to_the_mate(solver):
    with Engine(options={"Threads": 1, "USI_Hash": 64, "Mate_Root_Search": solver}) as engine:
        assert min(mates_with_whole_lines(engine, MATED_IN_10, 20_000)) <= -10


@pytest.mark.slow
def test_for_both_sides_of_real_mates(test_data):
    seen = []
    with Engine(options={"Threads": 1, "USI_Hash": 64}) as engine:
        for text in (test_data / "mates/mate7.jsonl").read_text().splitlines()[:15]:
            sfen = json.loads(text)["sfen"]
            seen += mates_with_whole_lines(engine, sfen, 300)
            move = engine.analyze(Board(sfen), nodes=300).best_move
            seen += mates_with_whole_lines(engine, f"{sfen} moves {move}", 300)
    assert seen.count(7) >= 15 and seen.count(-6) >= 10
