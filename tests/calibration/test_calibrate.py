import hashlib

import numpy as np
import onnx
import onnxruntime
import pytest
from support.models import (
    TRUNK,
    assert_near,
    make_network,
    node_named,
    run_exactly,
    save,
    some_hcps,
    some_packed,
)
from support.refusals import refused

from dlshogi_py.calibration.pipeline import calibrate
from dlshogi_py.calibration.ranges import METHODS
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.onnx_model.record import record_of


@pytest.fixture
def source(tmp_path):
    return save(make_network(channels=8), tmp_path / "model.onnx")


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "positions.hcp"
    path.write_bytes(some_hcps().tobytes())
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "int8.onnx"


@pytest.mark.parametrize("count", [2, 31, 33, 100])
def test_batches_have_one_shape_whatever_the_count(source, data, output, count, monkeypatch):
    shapes, run = set(), onnxruntime.InferenceSession.run

    def spy(session, names, feed):
        shapes.update(len(tensor) for tensor in feed.values())
        return run(session, names, feed)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", spy)
    assert calibrate(source, output, data=data, positions=count)["positions"] == count
    assert shapes == {32}


def test_the_seed_decides_the_file(source, data, output):
    def made(seed):
        calibrate(source, output, data=data, positions=20, seed=seed)
        return onnx.load(output).graph.SerializeToString()

    assert made(1) == made(1) != made(2)


@pytest.mark.parametrize("method", METHODS)
def test_the_file_is_near_its_source_and_records_how_it_was_made(source, data, output, method):
    result = calibrate(source, output, data=[data], method=method)
    int8 = onnx.load(output)
    assert result == {"output": str(output), **record_of(int8)}
    assert result["source_sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    assert (result["method"], result["positions"], result["data"]) == (method, 100, [data.name])
    assert result["errors"]["positions"] == 25
    assert 0 < result["errors"]["policy_kl"] < 0.001
    assert [layer["precision"] for layer in result["layers"]].count("int8") == len(TRUNK)
    assert_near(run_exactly(int8, some_packed()), run_exactly(onnx.load(source), some_packed()))


@pytest.mark.slow
def test_the_bundled_network_and_positions_are_the_defaults(output):
    result = calibrate(None, output, positions=8)
    assert (result["positions"], result["data"]) == (8, [])
    assert "int8" in [layer["precision"] for layer in result["layers"]]


def test_arguments_beat_the_recipe(source, data, output, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'data = ["{data.name}"]\nmethod = "minmax"\npositions = 10\n')
    result = calibrate(source, output, recipe=recipe, positions=12, method=None)
    assert (result["method"], result["positions"], result["data"]) == ("minmax", 12, [data.name])


def test_positions_are_different_and_come_evenly_from_all_files(tmp_path):
    hcps, paths = some_hcps(), [tmp_path / "a.hcp", tmp_path / "b.hcp"]
    for path, half in zip(paths, np.split(hcps, 2), strict=True):
        path.write_bytes(half.tobytes() * 2)
    index = {hcp.tobytes(): number for number, hcp in enumerate(hcps)}

    def drawn(count, seed):
        return [index[hcp.tobytes()] for hcp in draw_positions(paths, count, seed)]

    assert sorted(drawn(1000, 0)) == list(range(100))
    draws = [drawn(20, seed) for seed in range(20)]
    assert {len(set(draw)) for draw in draws} == {20}
    assert np.mean(np.array(draws) < 50) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "unknown method 'best'; use minmax"),
        ({"positions": 1}, "positions must be from 2"),
        ({"positions": "many"}, "whole number"),
        ({"seed": -1}, "seed must be from 0"),
        ({"colour": 1}, "unknown setting 'colour'"),
        ({"data": "missing.hcpe"}, "missing.hcpe: cannot be read"),
        ({"recipe": "missing.toml"}, "cannot read .*missing.toml"),
    ],
)
def test_bad_settings(source, output, settings, message):
    with refused(message):
        calibrate(source, output, **settings)
    assert not output.exists()


def test_empty_data(source, data, output):
    data.write_bytes(b"")
    with refused("positions.hcp"):
        calibrate(source, output, data=data)


def test_inputs_are_not_overwritten(source, data):
    for path in (source, data):
        before = path.read_bytes()
        with refused("is the input file"):
            calibrate(source, path, data=data)
        assert path.read_bytes() == before


def test_no_file_that_an_input_is_made_of_is_overwritten(source, data, tmp_path):
    model, games = tmp_path / "split.onnx", tmp_path / "games"
    onnx.save(onnx.load(source), model, save_as_external_data=True, location="split.onnx.data")
    (tmp_path / "split.onnx.ini").write_text("C_init=130")
    games.mkdir()
    (games / data.name).write_bytes(data.read_bytes())
    for path in (tmp_path / "split.onnx.data", tmp_path / "split.onnx.ini", games / data.name):
        before = path.read_bytes()
        with refused("is the input file"):
            calibrate(model, path, data=games)
        assert path.read_bytes() == before


def test_an_int8_file_is_not_calibrated_again(source, data, output, tmp_path):
    calibrate(source, output, data=data)
    with refused("INT8 already"):
        calibrate(output, tmp_path / "twice.onnx")


def test_an_output_of_the_wrong_size(data, output, tmp_path):
    model = make_network(channels=8)
    node_named(model, "output_value").input[0] = "fc1"
    model.graph.output[1].type.tensor_type.shape.dim[1].dim_param = "open"
    with refused("output_value has 8 numbers for a batch of 1, not 1 each"):
        calibrate(save(model, tmp_path / "wide.onnx"), output, data=data)


def test_the_models_ini_goes_with_it_and_an_edited_copy_is_never_lost(source, data, output):
    ini, copy = (path.with_suffix(".onnx.ini") for path in (source, output))

    def copy_after(text):
        ini.write_text(text)
        calibrate(source, output, data=data, positions=4)
        return copy.read_text()

    assert [copy_after(f"C_init={n}") for n in (130, 120)] == ["C_init=130", "C_init=120"]
    copy.write_text("C_init=99")
    assert copy_after("C_init=120") == "C_init=99"
    assert copy_after("C_init=110") == "C_init=110"
    assert copy.with_suffix(".ini.bak").read_text() == "C_init=99"
