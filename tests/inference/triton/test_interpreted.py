"""The GPU's kernels in Triton's interpreter, against `native`. No GPU is involved."""

import json
import sys
from functools import partial

import numpy as np
import pytest
from onnx import helper
from support.attention import VECTORS, attention_block, every_new_block
from support.families import FAMILIES, make_family
from support.int8 import as_model, quantized, roughly_quantized
from support.interpreter import use_interpreter, watch_memory
from support.models import distance, make_network, node_named, run_exactly, save, some_packed
from support.one_step import run_step
from usi_process import UsiProcess

from dlshogi_py import Board
from dlshogi_py.cli.main import run
from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import INTEGER_KINDS, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import BEST
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton import program
from dlshogi_py.inference.triton.tiles import candidates
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.qdq import find_layers, insert_qdq
from dlshogi_py.onnx_model.simplify import simplify


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    use_interpreter(monkeypatch)
    from dlshogi_py.inference.triton import interpreter

    return interpreter


def both(interpreter, proto, sizes):
    """Triton's answers and native's, for batches of each size."""
    model = as_model(proto)
    packed = some_packed(sum(sizes), model.hand_planes)
    ours = interpreter.InterpretedEvaluator(model, Request(batch_size=max(sizes)))
    parts = [ours.run(rows) for rows in np.split(packed, np.cumsum(sizes)[:-1])]
    answers = [np.concatenate(part) for part in zip(*parts, strict=True)]
    return answers, NativeEvaluator(model, Request(threads=1)).run(packed)


def assert_agrees(interpreter, proto, int8=None, sizes=(3,), apart=0.7):
    halves, floats = both(interpreter, proto, sizes)
    assert distance(halves, floats) < 0.01
    np.testing.assert_allclose(halves[1], floats[1], atol=1e-3)
    # FP16 beside the integers moves a few values to the next level. In a deep network each moves
    # more after it, until the two round independently and are sqrt(2) times INT8's error apart.
    ours, natives = both(interpreter, int8 or quantized(proto), sizes)
    assert distance(ours, natives) < 0.01 + apart * distance(natives, floats)
    np.testing.assert_allclose(
        ours[1], natives[1], atol=2e-3 + 2 * np.abs(natives[1] - floats[1]).max()
    )


def alone(step):
    """A program of just `step`, which leaves its sums as they are; and its source and result."""
    source = None
    if step.source is not None:  # never run: the test fills its tensor in
        given = step.source.step
        source = Tensor(
            Step(Kind.HANDS, 81, given.channels, zero_point=given.zero_point), levels=True
        )
    raw = Step(step.kind, 81, step.channels, source, step.weights, activation=Activation.RAW_SUMS)
    reader = Step(Kind.COPY, 81, step.channels, Tensor(raw))
    return [*([source.step] if source else []), raw, reader], source, raw


def view(memory, offset, dtype, count, width):
    return memory[offset:].view(dtype)[: count * 81 * width].reshape(count, 81, width)


def native_sums(step, packed, levels):
    _, source, raw = alone(step)
    kind = np.int32 if source else np.float32
    return run_step(raw, {source: levels}, BEST, packed=packed, result=kind)


def assert_same_sums(interpreter, step, packed, *, every_tile=False, extremes=False):
    count, random = len(packed), np.random.default_rng(len(packed))
    choices = [-128, 127] if extremes else np.arange(-128, 128)
    levels = random.choice(choices, (count, 81, step.weights.shape[1]))
    # `native` holds each value less the zero point, and `triton` the value itself.
    expected = native_sums(
        step, packed, levels - (step.source.step.zero_point if step.source else 0)
    )
    assert_sums(interpreter, step, packed, levels, expected, every_tile)


def assert_sums(interpreter, step, packed, levels, expected, every_tile):
    count = len(packed)
    steps, source, raw = alone(step)
    laid = program.lay_out(steps, count)
    (call,) = (call for call in laid.calls if call.step is raw)
    for tile in candidates(call.variant) if every_tile else [None]:
        memory = aligned_bytes(laid.scratch_bytes)
        memory[:] = 0xA5  # which stays in the padded channels
        if source:
            at, width = call.pointers["source"].offset, program.padded(levels.shape[2])
            view(memory, at, np.int8, count, width)[..., : levels.shape[2]] = levels
        arrays = {program.CONSTANTS: laid.constants, program.SCRATCH: memory, "packed": packed}
        with pytest.MonkeyPatch.context() as patch:
            watch_memory(patch, arrays.values)
            blocks = {name: array.ctypes.data for name, array in arrays.items()}
            if source is None:  # a stem, which follows the unpacking of the board
                interpreter.run_call(laid.calls[0], count, blocks)
            interpreter.run_call(call, count, blocks, tile)
        sums = view(memory, call.pointers["out"].offset, np.int32, count, call.variant["WIDTH"])
        np.testing.assert_array_equal(sums[..., : step.channels], expected)


@pytest.mark.parametrize(
    ("inputs", "outputs", "count", "zero"), [(5, 33, 4, -128), (128, 96, 1, 0), (192, 7, 2, -97)]
)
@pytest.mark.slow
def test_every_tile_gives_natives_sums_at_the_extremes(interpreter, inputs, outputs, count, zero):
    values = np.random.default_rng(0).choice([-128.0, 127.0], (outputs, inputs, 3, 3))
    source = Tensor(Step(Kind.HANDS, 81, inputs, zero_point=zero), levels=True)
    step = Step(Kind.CONV_INT8, 81, outputs, source, values)
    assert_same_sums(interpreter, step, some_packed(count), every_tile=True, extremes=True)


@pytest.mark.parametrize("zero", [0, -97])
def test_a_dense_layer_gives_exact_sums(interpreter, zero):
    random = np.random.default_rng(0)
    levels, values = (random.choice([-128, 127], shape) for shape in ((2, 81, 70), (33, 70, 1)))
    source = Tensor(Step(Kind.HANDS, 81, 70, zero_point=zero), levels=True)
    step = Step(Kind.DENSE_INT8, 81, 33, source, values.astype(float))
    expected = (levels - zero) @ values[..., 0].T
    assert_sums(interpreter, step, some_packed(2), levels, expected, every_tile=True)


@pytest.mark.slow
def test_the_stem_gives_natives_sums(interpreter):
    values = np.random.default_rng(0).integers(-127, 128, (40, 62, 3, 3)).astype(float)
    step = Step(Kind.STEM_INT8, 81, 40, None, values)
    assert_same_sums(interpreter, step, some_packed(3), every_tile=True)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "attending"])
@pytest.mark.slow
def test_every_layout_that_native_knows(interpreter, family):
    assert_agrees(interpreter, make_family(family, "swish", channels=24, blocks=1))


@pytest.mark.parametrize(("channels", "heads"), [(15, 3), (40, 1)])
@pytest.mark.slow
def test_attention_lines_and_a_wide_stem(interpreter, channels, heads):
    block = partial(every_new_block, heads=heads)
    assert_agrees(interpreter, make_family(block, channels=channels, blocks=1, stem=5), sizes=(2,))


def test_attention_in_the_gpus_own_tiles(interpreter, monkeypatch):
    large = interpreter._large_tile

    def tile(variant, count):
        return candidates(variant)[0] if variant.kernel == "attention" else large(variant, count)

    monkeypatch.setattr(interpreter, "_large_tile", tile)
    model = make_family(partial(attention_block, heads=1), channels=40, blocks=1)
    assert distance(*both(interpreter, model, [2])) < 0.01


@pytest.mark.parametrize("name", VECTORS)
@pytest.mark.slow
def test_dlshogis_attention_families(interpreter, test_data, name):
    path = test_data / f"vectors/attention/{name}.onnx"
    int8 = roughly_quantized(path, "accurate")
    assert_agrees(interpreter, load_model(path).proto, int8, (2,), apart=1.5)


@pytest.mark.slow
def test_a_layer_left_in_float_and_119_planes(interpreter):
    model = simplify(make_network("relu", channels=8, hand_planes=119))
    layers = [layer for layer in find_layers(model) if layer.obstacle is None]
    del layers[2]
    assert_agrees(interpreter, model, insert_qdq(model, layers, {x.source: 3.0 for x in layers}))


@pytest.mark.slow
def test_a_skip_and_a_dense_layer_may_read_values_with_a_zero_point(interpreter):
    model = simplify(make_family("bottleneck", channels=8))
    layers = [layer for layer in find_layers(model) if layer.obstacle is None]
    graph = Graph(insert_qdq(model, layers, {x.source: 2.0 for x in layers}))
    for node in graph.of_type("QuantizeLinear", "DequantizeLinear"):
        if graph.constants[node.input[2]].ndim == 0:
            node.input[2] = graph.constant("zero", np.int8(-100))
    int8 = graph.to_model()
    ours, natives = both(interpreter, int8, [5])
    exact = run_exactly(int8, some_packed(5))
    assert max(distance(ours, exact), distance(natives, exact)) < 0.03


@pytest.mark.slow
def test_hands_that_are_scaled_before_their_layer_get_a_kernel(interpreter):
    model = make_network(channels=8)
    model.graph.node.insert(0, helper.make_node("Sigmoid", ["input2"], ["squashed"]))
    node_named(model, "hands").input[0] = "squashed"
    assert Kind.HANDS in [call.step.kind for call in program.program_of(as_model(model), 1).calls]
    assert distance(*both(interpreter, model, [4])) < 0.01


@pytest.mark.slow
def test_the_deep_networks_sums_are_natives(interpreter, test_data):
    """One layer of each shape. Then the whole network, which differs by rounding alone."""
    path = test_data / "models/miniosl_refitted.onnx"
    int8, packed = roughly_quantized(path, "accurate"), some_packed(2)
    steps = [x for x in fuse(int8) if x.kind in INTEGER_KINDS and x.rows == 81]
    for step in {x.weights.shape: x for x in steps}.values():
        assert_same_sums(interpreter, step, packed)
    assert_agrees(interpreter, load_model(path).proto, int8, sizes=(2,), apart=1.5)


def test_one_kernel_a_layer_with_int8_between_them():
    calls = program.program_of(as_model(quantized(make_network("swish"))), 8).calls
    kinds = [call.step.kind for call in calls]
    layers = [Kind.STEM_INT8, *[Kind.CONV_INT8] * 4, *[Kind.DENSE] * 5]
    assert sorted(kinds) == sorted([Kind.BOARD, Kind.HANDS, *layers])
    trunk = [call.variant for call in calls if call.step.kind in INTEGER_KINDS]
    assert [x["source"] for x in trunk] == ["i8"] * 5
    # Only what a skip connection or a head reads is kept in FP16 as well.
    assert [x["out"] for x in trunk] == ["fp16", None, "fp16", None, "fp16"]


@pytest.mark.parametrize(
    "name",
    [
        "resnet2x16_fcl8_swish.dynamo.onnx",
        "senet1x8_fcl4_reduction2_relu.onnx",
        "nyugyoku_resnet1x8_fcl4_relu.onnx",
    ],
)
@pytest.mark.slow
def test_dlshogis_families(interpreter, test_data, name):
    model = load_model(test_data / "vectors/models" / name)
    int8 = quantized(model.proto)
    assert_agrees(interpreter, model.proto, int8, (2,))
    integer_steps = [step for step in fuse(simplify(int8)) if step.kind in INTEGER_KINDS]
    assert len(integer_steps) >= 3
    for step in {x.weights.shape: x for x in integer_steps}.values():
        for count in (1, 5):
            assert_same_sums(interpreter, step, some_packed(count, model.hand_planes))


def test_control_a_read_past_the_board_is_seen(interpreter, monkeypatch):
    laid = program.program_of(as_model(make_network(channels=4)), 1)
    arrays = {program.CONSTANTS: laid.constants, program.SCRATCH: aligned_bytes(laid.scratch_bytes)}
    arrays["packed"] = some_packed(1)
    watch_memory(monkeypatch, arrays.values)
    (stem,) = (call for call in laid.calls if call.step.kind == Kind.STEM_FLOAT)
    blocks = {name: array.ctypes.data for name, array in arrays.items()}
    interpreter.run_call(stem, 1, blocks)
    with pytest.raises(Exception, match="out of bounds"):
        interpreter.run_call(stem, 2, blocks)


@pytest.mark.slow
def test_analyze_names_the_interpreter_and_auto_never_takes_it(tmp_path, capsys):
    words = ["analyze", "--model", str(save(make_network(channels=4), tmp_path / "m.onnx"))]
    words += ["--nodes", "3", "--json", "--precision", "int8"]
    assert run([*words, "--backend", "triton"]) == 0
    text = capsys.readouterr().out
    assert (
        "interpreter of Triton" in text and json.loads(text)["best_move"] in Board().legal_moves()
    )
    assert run(words) == 0
    assert "interpreter" not in capsys.readouterr().out


@pytest.mark.slow
def test_it_plays_over_usi_without_torch(tmp_path):
    path = save(quantized(make_network(channels=4)), tmp_path / "m.onnx")
    without_torch = "import sys; sys.modules['torch'] = None"
    main = "from dlshogi_py.engine.usi.main import main; main()"
    with UsiProcess([sys.executable, "-c", f"{without_torch}; {main}"]) as engine:
        said = "\n".join(engine.ready(DNN_Model=path, Backend="triton"))
        assert "backend triton, precision int8, device CPU, in the interpreter" in said
        assert engine.go("startpos", "nodes 2")[-1].split()[1] in Board().legal_moves()
