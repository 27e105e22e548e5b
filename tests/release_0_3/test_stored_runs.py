"""Release 0.3's unfinished runs go on where they stopped, and its INT8 files answer as they did."""

import json
import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import release
from support.commands import result

from dlshogi_py import __version__, bundled, read_games
from dlshogi_py.cli.main import run
from dlshogi_py.data.readers import iter_records
from dlshogi_py.generate.labelling.workers import RelabelSettings

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_bytes())
EARLIER = {"release": "0.3 or earlier", "first_game": 1}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("old_folder", "two_cores")]


def go_on(name, *finished):
    printed = release.repeat(release.RUNS_0_3[name], finished)
    assert set(release.promised()["json_keys"][name]) - release.key_paths(printed) == set()
    return printed


def changed_at(game):
    return [EARLIER, {"release": __version__, "first_game": game}]


@pytest.mark.parametrize("name", ["train", "qat"])
def test_training(name):
    printed = go_on(name)
    assert (printed["resumed_from"], printed["samples"]) == (32, 48)


def test_a_match_says_at_which_game_the_release_changed(capsys):
    printed = go_on("match", "match/games/00001.csa")
    assert (printed["games"], printed["releases"]) == (4, changed_at(2))
    assert run(shlex.split(release.RUNS_0_3["match"].replace("--games 4", "--games 6"))) == 0
    said = f"The release changed at game 2, from 0.3 or earlier to {__version__}\n"
    assert capsys.readouterr().out.count(said) == 1


def test_a_match_with_the_default_network_and_back_end():
    printed = go_on("bundled", "bundled/games/00001.csa")
    assert (printed["games"], printed["releases"]) == (2, changed_at(2))


def test_a_match_keeps_the_back_end_that_auto_had_chosen():
    """As for a network that `native` did not know in release 0.3."""
    path = Path("bundled/match.json")
    stored = json.loads(path.read_bytes())
    stored["engines"][1]["identity"] |= {"backend": "onnxruntime", "precision": "fp32"}
    path.write_text(json.dumps(stored))
    assert result(release.RUNS_0_3["bundled"] + " --log")["games"] == 2
    log = Path("bundled/logs/00002.log").read_text()
    assert "backend onnxruntime, precision fp32" in log and "backend native, precision int8" in log


def test_a_study():
    printed = go_on("compare", "study/model.int8.onnx", "study/equal_nodes/games/00001.csa")
    assert (printed["equal_nodes"]["games"], printed["equal_time"]["games"]) == (2, 2)
    assert printed["calibration"]["made_by"] == "dlshogi-py 0.3.0"
    assert "the release changed at game 2" in Path("study/report.html").read_text("utf-8")


def test_self_play():
    printed = go_on("selfplay", "selfplay/*.hcpe3")
    assert (printed["resumed_from"], printed["games"]) == (2, 6)
    assert result("convert selfplay -o all.usi")["games"] == 6


def test_a_loop():
    finished = ("games/*.hcpe3", "train/last.pt", "*.onnx", "gate/games/00001.csa")
    assert go_on("loop", *(f"loop/gen-0001/{x}" for x in finished))["generations"] == 1
    assert len(list(Path("loop/gen-0001/gate/games").glob("*.csa"))) == 2


def test_tuning():
    printed = go_on("tune", "tune/games/*.csa")
    assert (printed["games"], printed["releases"]) == (4, changed_at(3))


def test_a_tournament():
    printed = go_on("tournament", "tournament/matches/*/games/*.csa")
    ours = [{"release": __version__, "first_game": 1}]
    assert [x["releases"] for x in printed["pairings"]] == [[EARLIER], changed_at(2), ours]
    assert "a against c: the release changed at game 2" in Path("tournament/result.txt").read_text()


def test_relabelling():
    begun = Path(".labelled.hcpe3.part").read_bytes()
    printed = go_on("relabel")
    assert (printed["resumed_from"], printed["positions"]) == (1024, 2560)
    assert Path("labelled.hcpe3").read_bytes().startswith(begun)


def test_a_book():
    def positions():
        return {x for x in Path("book.db").read_text().splitlines() if x.startswith("sfen")}

    had, printed = positions(), go_on("book")
    assert (printed["positions"], printed["added"]) == (30, 30 - len(had)) and had < positions()


@pytest.mark.parametrize("backend", ["native", "onnxruntime"])
@pytest.mark.parametrize("model", ["model.int8.onnx", "qat.onnx"])
def test_an_int8_file_gives_what_it_gave(model, backend):
    if model == "qat.onnx":
        result("export qat -o qat.onnx")
    found, old = release.answers_of(model, backend), ANSWERS[f"{model} on {backend}"]
    # The file's two arithmetics are 3e-5 apart in this win rate.
    assert found.pop("win_rate") == pytest.approx(old["win_rate"], abs=5e-6)
    assert found == pytest.approx({move: old[move] for move in found}, rel=0.002)


def test_self_play_keeps_drawing_among_all_moves_and_without_the_ini():
    for name in ("model.onnx", "model.int8.onnx"):
        Path(f"{name}.ini").write_text("C_init=1")
    assert go_on("selfplay", "selfplay/*.hcpe3")["games"] == 6
    settings = json.loads(Path("selfplay/manifest.json").read_bytes())["settings"]
    assert (settings["cutoff"], settings["early_stop"], settings["options"]["C_init"]) == (
        1,
        0,
        144,
    )


def test_relabelling_marks_the_draws_that_it_had_invented():
    """The stored run is made over into one whose input had no results."""
    part, note = Path(".labelled.hcpe3.part"), Path(".labelled.hcpe3.json")
    np.fromfile(bundled.POSITIONS, np.uint8).reshape(-1, 32)[:2100].tofile("bare.hcp")
    result("relabel bare.hcp --model model.onnx --precision fp32 -o whole.hcpe3")
    games = [x.hcpe3() for *_, x in iter_records(Path("whole.hcpe3"), pytest.fail)][:2048]
    part.write_bytes(begun := b"".join(game[:34] + bytes(2) + game[36:] for game in games))
    stored = json.loads(note.read_bytes())
    stored["settings"] = vars(RelabelSettings(precision="fp32")).copy()
    for name in ("model", "marks_scale"):
        del stored["settings"][name]
    crc = zlib.crc32(b"".join(game[:32] + bytes(4) for game in games))
    stored["written"] = {"chunks": 1, "positions": 2048, "size": len(begun), "input_crc": crc}
    note.write_text(json.dumps(stored))
    line = "relabel bare.hcp --model model.onnx --precision fp32 -o labelled.hcpe3"
    assert result(line)["resumed_from"] == 2048
    assert list(read_games("labelled.hcpe3")) == list(read_games("whole.hcpe3"))
