import math
import random
import statistics
import struct
from collections import Counter
from pathlib import Path

import pytest
from support.commands import command, refusal, result
from support.games import hcpe3_game, hcpe_records, random_game
from support.positions import MARK, UNKNOWN, pack_game, plies_in, varied_games, win_rate

from dlshogi_py import Samples, convert
from dlshogi_py.data import stats


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stats, "RUN_BYTES", 3000)
    games = varied_games(30) + varied_games(20, 1, plies=7, opponent=MARK) + varied_games(4)
    Path("a.hcpe3").write_bytes(b"".join(games))


def test_counts():
    found, plies = result("stats a.hcpe3"), plies_in("a.hcpe3")
    assert (found["games"], found["repeated_games"], found["positions"]) == (54, 4, len(plies))
    assert found["unique_positions"] == len({x.hcp for x in plies}) < len(plies)
    assert found["with_target"] == len(Samples("a.hcpe3"))
    assert found["with_score"] == sum(x.score != 0 for x in plies)
    assert found["with_result"] == sum(x.result != UNKNOWN for x in plies)
    n = Counter(x.result for x in plies if x.number == 1)
    assert [*found["results"].values()] == [n[1] + n[9], n[2], n[0] + n[4], n[UNKNOWN]]
    assert [found["endings"][x] for x in ("declaration", "repetition")] == [n[9], n[4]]
    assert found["games_by_length"] == [[7, 20], [12, 34]]
    assert [*found["lengths"].values()] == pytest.approx([7, 12, len(plies) / 54, 12])


def test_how_well_scores_foretell_results():
    found = result("stats a.hcpe3")
    pairs = [
        (win_rate(abs(x.score)), [0.5, 1, 0][x.result & 3], x.hcp[0] & 1 == (x.score < 0))
        for x in plies_in("a.hcpe3")
        if x.visits and 0 < abs(x.score) < 8000 and x.result != UNKNOWN
    ]
    pairs = [(rate, black if black_leads else 1 - black) for rate, black, black_leads in pairs]
    loss = statistics.mean(-y * math.log(p) - (1 - y) * math.log(1 - p) for p, y in pairs)
    assert found["leader_points"] == pytest.approx(statistics.mean(y for _, y in pairs))
    assert found["value_loss"] == pytest.approx(loss, abs=0.001)
    assert sum(x["positions"] for x in found["positions_by_win_rate"]) == len(pairs)


@pytest.mark.slow
def test_a_scale_is_fitted():
    chance, record = random.Random(0), hcpe_records(["7g7f"])
    with Path("b.hcpe").open("wb") as stream:
        for score in (chance.randrange(-900, 900) for _ in range(21_000)):
            winner = 1 if chance.random() < win_rate(score, 300) else 2
            stream.write(record[:32] + struct.pack("<h2sBx", score, record[34:36], winner))
    found = result("stats b.hcpe")
    assert found["score_scales"] == {"b.hcpe": pytest.approx(300, rel=0.05)}
    assert all(abs(x["actual"] - x["expected"]) < 0.04 for x in found["positions_by_win_rate"])
    assert (found["unique_positions"], found["repeated_games"]) == (1, 0)


def test_records_and_packs_keep_their_endings_and_bad_input_is_counted():
    moves = random_game(0, 6)
    Path("b.usi").write_text(f"startpos moves {' '.join(moves)} resign\nstartpos moves 7g7e\n")
    Path("b.pack").write_bytes(pack_game(moves[:3], reason=4))
    found = result("stats b.usi b.pack")
    assert found["endings"] == {"resignation": 1, "time": 1}
    assert (found["positions"], found["unique_positions"]) == (9, 6)
    assert found["lengths"]["median"] == 4.5 and found["skipped"] == {"illegal_move": 1}


def test_positions_alone_are_no_games():
    convert("a.hcpe3", "b.hcp", sample=9)
    found = result("stats b.hcp")
    assert (found["games"], found["positions"], found["with_result"]) == (0, 9, 0)
    assert found["lengths"] is found["value_loss"] is None
    assert "unique positions" in command("stats b.hcp").out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.hcpe3", "b.hcp"])
def test_a_plot(name):
    convert("a.hcpe3", "b.hcp")
    assert result(f"stats {name} --plot out/b.png")["plot"] == str(Path("out/b.png"))
    assert Path("out/b.png").read_bytes().startswith(b"\x89PNG")


def test_refusals():
    Path("b.hcpe3").write_bytes(content := hcpe3_game(["7g7f"])[:-1])
    assert "there is no position: b.hcpe3: is cut off" in refusal("stats b.hcpe3")
    assert "name of a .png" in refusal("stats --plot b.hcpe3 a.hcpe3")
    assert Path("b.hcpe3").read_bytes() == content
