import hashlib
import shutil

import pytest
from support.models import change_weight, make_network, save
from support.refusals import refused
from support.searches import CAN_DECLARE, MATE_IN_3, MATED

from dlshogi_py import Board, Engine, bundled
from dlshogi_py.engine.limits import Control
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.selfgame import play_out
from dlshogi_py.engine.tools.bench import signature


@pytest.fixture(scope="module")
def engine():
    with Engine(options={"USI_Hash": 32}) as opened:
        yield opened


def test_the_bundled_network_runs_in_int8_with_no_option(engine):
    assert engine.info.precision == "int8"


def test_analysis_lists_every_candidate(engine):
    engine.clear()
    analysis = engine.analyze(Board())
    assert analysis.nodes == sum(c.visits for c in analysis.candidates) == 800
    assert {c.move for c in analysis.candidates} == set(Board().legal_moves())
    assert sum(c.prior for c in analysis.candidates) == pytest.approx(1, abs=0.01)
    assert analysis.best_move == analysis.candidates[0].line[0]
    assert 0.35 < analysis.win_rate < 0.65
    for candidate in analysis.candidates:
        assert Board.from_usi(f"startpos moves {' '.join(candidate.line)}").moves


def test_the_bundled_network_takes_back_a_bishop(engine):
    analysis = engine.analyze(Board.from_usi("startpos moves 7g7f 3c3d 8h2b+"), seconds=0.2)
    assert analysis.best_move in ("3a2b", "8b2b")


@pytest.mark.parametrize(
    ("sfen", "expected"),
    [(MATE_IN_3, ("1f5b+", 1, 3)), (MATED, ("resign", 0, None)), (CAN_DECLARE, ("win", 1, None))],
)
def test_decided_positions(engine, sfen, expected):
    analysis = engine.analyze(Board(sfen), nodes=20)
    assert (analysis.best_move, analysis.win_rate, analysis.mate) == expected


def test_misuse_is_one_line(engine):
    for mistake, message in (
        (lambda: engine.analyze("startpos"), "must be a Board, not str"),
        (lambda: engine.analyze(Board(), nodes="10"), "nodes must be a number"),
        (lambda: engine.set_option(None, 1), "name must be text"),
        (lambda: Engine({"Threads": 1}), "model must be a path"),
        (lambda: Engine(options=["Threads"]), "options must be a dict"),
        (lambda: Engine(options="missing.ini"), "cannot read .*missing.ini"),
        (lambda: Board(None), "must be text"),
        (lambda: Board("startpos"), "Board.from_usi"),
        (lambda: Board.from_usi(3), "must be text"),
        (lambda: Board.from_hcp("text"), "must be bytes"),
        (lambda: Board().push(7739), "must be USI text"),
        (lambda: Board().outcome(rule=None), "a rule must be text"),
    ):
        with refused(message):
            mistake()
    with refused("nodes must be from 1"):
        engine.analyze(Board(), nodes=0)
    with refused("seconds must be"):
        engine.analyze(Board(), seconds=float("nan"))
    closed = Engine()
    closed.close()
    with refused("closed"):
        closed.analyze(Board())


@pytest.mark.slow
def test_the_self_test_refuses_nan_and_warns_of_an_untrained_model(tmp_path):
    notes = []
    Engine(save(make_network(), tmp_path / "a.onnx"), notify=notes.append).close()
    assert any("may be untrained" in note for note in notes)
    broken = make_network()
    weight = next(t.name for t in broken.graph.initializer if len(t.dims) == 4)
    path = save(change_weight(broken, weight, lambda w: w * 0 + 3e38), tmp_path / "b.onnx")
    with refused("NaN"):
        Engine(path, options={"Backend": "onnxruntime"})


def test_only_what_changed_is_loaded_again(tmp_path):
    model = tmp_path / "m.onnx"
    shutil.copy(bundled.NETWORK, model)
    resources = Resources()
    options = Options({"DNN_Model": model, "Backend": "onnxruntime", "USI_Hash": 8})
    first = resources.loaded(options)
    options.set("MultiPV", 3)
    resources.look_at_files_again()
    assert resources.loaded(options).search is first.search
    options.set("USI_Hash", 16)
    assert resources.loaded(options).search is not first.search
    save(make_network(), model)
    assert resources.loaded(options).evaluator is first.evaluator  # not in the middle of a game
    resources.look_at_files_again()
    assert (
        resources.loaded(options).evaluator.info.model_sha256 != first.evaluator.info.model_sha256
    )


def test_naming_a_replaced_model_again_loads_it(tmp_path):
    model = save(make_network(), tmp_path / "m.onnx")
    with Engine(model, options={"Backend": "onnxruntime", "USI_Hash": 8}) as engine:
        shutil.copy(bundled.NETWORK, model)
        engine.set_option("DNN_Model", model)
        assert engine.info.model_sha256 == hashlib.sha256(model.read_bytes()).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_dlshogis_own_model_plays_a_game(test_data, precision):
    model = test_data / "models/resnet4x64_fcl64_swish.onnx"
    options = Options({"DNN_Model": model, "Precision": precision, "Draw_Ply": 256, "Threads": 1})
    resources, board = Resources(), Board()
    last = list(play_out(resources, options, board, lambda: Control(nodes=24)))[-1]
    assert resources.loaded(options).evaluator.info.precision == precision
    assert last.move in ("resign", "win") or board.outcome(max_moves=256)
    assert board.moves[0] in ("7g7f", "2g2f")


def test_the_search_signature():
    """A change that is meant to alter the search updates this number, and says so."""
    assert signature() == 203005733
