"""Builds real engines with TensorRT-RTX, which needs no GPU for that. None is run."""

import re
import sys

import numpy as np
import pytest
from support.attention import VECTORS, attention_block, transformer_block
from support.families import FAMILIES, make_family
from support.int8 import quantized, roughly_quantized
from support.models import TRUNK, change_weight, make_network, node_named, save
from support.refusals import refused

from dlshogi_py.inference.cuda import driver
from dlshogi_py.inference.loading.prebuild import prebuild
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.inference.tensorrt.plan import build_engine
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.qdq import int8_layers
from dlshogi_py.util.notes import reporting

rtx = pytest.importorskip("tensorrt_rtx")
pytest.importorskip("cuda.bindings.runtime")
pytestmark = pytest.mark.slow
FORMS = pytest.mark.parametrize("form", ["accurate", "symmetric"])


def input_types(model, hand_planes=57):
    """Each convolution's name in the ONNX graph, and the type that it takes in the engine."""
    trt = TensorRt(rtx, verbose=True)
    engine, _ = build_engine(trt, to_gpu_form(model, hand_planes).SerializeToString(), [32])
    assert engine
    return {
        name: re.search(r"Inputs:.*?Datatype: (\w+)", line)[1]
        for line in "\n".join(trt.log).splitlines()
        if "LayerType: correlation" in line
        for name in re.findall(r"\[ONNX Layer: ([^\]]+)\]", line)
    }


def assert_every_int8_convolution_takes_int8(int8, hand_planes=57):
    graph = Graph(int8)
    for index, layer in enumerate(layers := int8_layers(graph)):
        layer.name = f"layer{index}"  # some files leave their nodes unnamed
    types = input_types(graph.to_model(), hand_planes)
    wanted = {layer.name: "Int8" for layer in layers if layer.op_type == "Conv"}
    assert wanted and {name: types.get(name) for name in wanted} == wanted


@FORMS
@pytest.mark.parametrize(("activation", "hand_planes"), [("relu", 57), ("swish", 119)])
def test_every_trunk_convolution_takes_int8(activation, hand_planes, form):
    model = make_network(activation, hand_planes=hand_planes)
    change_weight(model, "block0.conv1.w", lambda w: np.r_[w[:1] * 0, w[1:]])  # a dead channel
    types = input_types(quantized(model, form=form), hand_planes)
    assert [types[name] for name in TRUNK] == ["Int8"] * len(TRUNK)
    assert types["policy"] == types["value"] == "Half"


def test_control_in_the_fp16_engine_none_does():
    types = input_types(make_network())
    assert [types[name] for name in TRUNK] == ["Half"] * len(TRUNK)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_prebuild_without_a_gpu_builds_once_and_says_so(precision, tmp_path, monkeypatch):
    def no_driver():
        raise OSError

    monkeypatch.setattr(driver, "open_library", no_driver)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path))
    path, notes, tasks = save(make_network(channels=8), tmp_path / "m.onnx"), [], []
    request = Request("tensorrt", precision)
    with reporting(lambda *args: tasks.append(args), notes.append):
        result = prebuild(path, request)
    assert (result["backend"], result["precision"]) == ("tensorrt", precision)
    assert result["device"].startswith("none") and "built but not run" in notes[0]  # no warning
    assert len(list(tmp_path.glob("*.engine"))) == (2 if precision == "int8" else 1) and tasks
    tasks.clear()
    assert prebuild(path, request) == result and not tasks


def test_bytes_that_are_not_onnx():
    with refused("TensorRT"):
        build_engine(TensorRt(rtx), b"hello", [8])


def test_the_parsers_complaint_is_passed_on():
    form = to_gpu_form(quantized(make_network(channels=8)), 57)
    change_weight(form, "input1/scale", np.negative)
    with refused(r"could not read the model: .*[Ss]cale"):
        build_engine(TensorRt(rtx), form.SerializeToString(), [8])


def test_an_output_wider_than_its_buffer():
    model = make_network(channels=8)
    node_named(model, "output_value").input[0] = "fc1"
    model.graph.output[1].type.tensor_type.shape.dim[1].dim_param = "open"
    with refused(r"output_value has shape \[8\]"):
        build_engine(TensorRt(rtx), to_gpu_form(model, 57).SerializeToString(), [8])


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("vectors/models/resnet2x16_fcl8_swish.dynamo", "accurate"),
        ("vectors/models/senet1x8_fcl4_reduction2_relu", "symmetric"),
        ("vectors/models/nyugyoku_resnet1x8_fcl4_relu", "accurate"),
        *((f"vectors/attention/{name}", "accurate") for name in VECTORS),
        ("models/select766_resnet5x64_swish", "symmetric"),
        ("models/exp__bi10x64_fcl32_relu", "symmetric"),
        ("models/miniosl_refitted", "accurate"),
    ],
)
def test_others_networks_build_with_an_int8_trunk(test_data, name, form):
    """All that is not the trunk is built in FP16."""
    int8 = roughly_quantized(test_data / f"{name}.onnx", form)
    assert_every_int8_convolution_takes_int8(int8, 119 if "nyugyoku" in name else 57)


@FORMS
@pytest.mark.parametrize("family", FAMILIES)
def test_other_layouts_build_with_an_int8_trunk(family, form):
    model = make_family(family, "swish", channels=32, blocks=1)
    assert_every_int8_convolution_takes_int8(quantized(model, form=form))


def test_a_transformers_matrices_take_int8_and_its_attention_is_one_kernel():
    trt, model = TensorRt(rtx, verbose=True), make_family(transformer_block, channels=64, blocks=1)
    build_engine(trt, to_gpu_form(quantized(model), 57).SerializeToString(), [32])
    log = "\n".join(trt.log)
    assert re.findall(r"LayerType: gemm, Inputs:.*?Datatype: (\w+)", log) == ["Int8"] * 4
    assert "_gemm_mha" in log


def test_attention_in_dlshogis_older_order_becomes_one_kernel():
    trt, model = TensorRt(rtx, verbose=True), make_family(attention_block, channels=32, blocks=1)
    build_engine(trt, to_gpu_form(model, 57).SerializeToString(), [32])
    assert "_gemm_mha" in "\n".join(trt.log)
