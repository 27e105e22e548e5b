"""What an INT8 file says of itself, in each format version."""

from pathlib import Path

import onnx
import pytest
from support.int8 import quantized
from support.models import make_network, save
from support.refusals import refused

from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.record import record_of

TESTS = Path(__file__).parents[1]
FORMAT_1, FORMAT_2 = (TESTS / f"release_0_{n}/files/model.int8.onnx" for n in (2, 3))


@pytest.mark.parametrize(
    ("path", "backend", "form", "key"),
    [
        (FORMAT_1, "native", "symmetric", "errors"),
        (FORMAT_2, "native", "accurate", "errors"),
        (FORMAT_2, "onnxruntime", "symmetric", "errors_as_written"),
    ],
)
def test_an_earlier_file_states_the_errors_of_the_form_that_runs(path, backend, form, key):
    info = load_evaluator(path, Request(backend)).info
    assert (info.form, vars(info.errors)) == (form, record_of(onnx.load(path))[key])


def test_another_programs_file_states_none(tmp_path):
    model = quantized(make_network(channels=4))
    del model.metadata_props[:]
    info = load_evaluator(save(model, tmp_path / "m.onnx"), Request("native")).info
    assert (info.form, info.errors) == ("unknown", None) and "error unknown" in str(info)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *(("fine_ranges", x) for x in ["", "[]", '{"x": [1, 2]}', '{"x": [0, NaN]}', '{"x": 3}']),
        *(("calibration", x) for x in ["", "3", '{"form": 1}', '{"errors": {"policy_kl": 1}}']),
    ],
)
def test_damage_is_refused(key, text, tmp_path):
    model = onnx.load(FORMAT_2)
    next(x for x in model.metadata_props if x.key == f"dlshogi_py.{key}").value = text
    with refused(f"{key} is damaged"):
        load_evaluator(save(model, tmp_path / "m.onnx"), Request("native"))
