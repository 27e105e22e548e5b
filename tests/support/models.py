"""Small networks in dlshogi's layout, and positions to run them on. Neither needs torch."""

import random
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from dlshogi_py.data.batches import pack_positions
from dlshogi_py.onnx_model.reference import open_session
from dlshogi_py.rules.board import Board
from dlshogi_py.rules.planes import unpack_planes

TRUNK = ["stem", "block0.conv1", "block0.conv2", "block1.conv1", "block1.conv2"]


class _Builder:
    def __init__(self, activation, seed):
        self.nodes, self.weights = [], []
        self.activation = activation
        self.random = np.random.default_rng(seed)

    def node(self, op_type, inputs, name=None, **attributes):
        name = name or f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def weight(self, name, value, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, name, shape, deviation):
        return self.weight(name, self.random.normal(0, deviation, shape))

    def conv(self, name, x, inputs, outputs, size):
        weight = self.normal(f"{name}.w", (outputs, inputs, size, size), inputs**-0.5 / size)
        bias = self.normal(f"{name}.b", outputs, 0.1)
        pads, kernel = [size // 2] * 4, [size, size]
        return self.node("Conv", [x, weight, bias], name, pads=pads, kernel_shape=kernel)

    def norm(self, name, x, channels):
        bounds = {"gamma": (0.7, 1.5), "beta": (-0.3, 0.3), "mean": (-0.2, 0.2), "var": (0.3, 1)}
        values = [
            self.weight(f"{name}.{part}", self.random.uniform(*bound, channels))
            for part, bound in bounds.items()
        ]
        return self.node("BatchNormalization", [x, *values], epsilon=0.01)

    def act(self, x):
        if self.activation == "relu":
            return self.node("Relu", [x])
        return self.node("Mul", [x, self.node("Sigmoid", [x])])

    def dense(self, name, x, inputs, outputs):
        weight = self.normal(f"{name}.w", (outputs, inputs), inputs**-0.5)
        return self.node(
            "Gemm", [x, weight, self.normal(f"{name}.b", outputs, 0.1)], name, transB=1
        )


def make_network(activation="relu", *, channels=32, hand_planes=57, batch="n", opset=19, seed=0):
    """Two blocks, with the three-part stem and the batch norms left as an exporter might."""
    b = _Builder(activation, seed)
    rows = batch if isinstance(batch, int) else -1
    flat = b.weight("flat", [rows, 2187], np.int64)
    board = [b.conv(name, "input1", 62, channels, n) for name, n in (("stem", 3), ("centre", 1))]
    x = b.node("Add", [b.node("Add", board), b.conv("hands", "input2", hand_planes, channels, 1)])
    x = b.act(b.norm("norm", x, channels))
    for block in ("block0", "block1"):
        y = b.conv(f"{block}.conv1", x, channels, channels, 3)
        y = b.act(b.norm(f"{block}.norm1", y, channels))
        y = b.norm(f"{block}.norm2", b.conv(f"{block}.conv2", y, channels, channels, 3), channels)
        x = b.act(b.node("Add", [y, x]))
    logits = b.node("Reshape", [b.conv("policy", x, channels, 27, 1), flat])
    b.node("Add", [logits, b.normal("policy.bias", 2187, 0.1)], "output_policy")
    value = b.node("Reshape", [b.act(b.conv("value", x, channels, 27, 1)), flat])
    value = b.dense("fc2", b.act(b.dense("fc1", value, 2187, 8)), 8, 1)
    b.node("Sigmoid", [value], "output_value")

    def port(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *shape])

    inputs = [port("input1", 62, 9, 9), port("input2", hand_planes, 9, 9)]
    outputs = [port("output_policy", 2187), port("output_value", 1)]
    graph = helper.make_graph(b.nodes, "test", inputs, outputs, b.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def node_named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def change_weight(model, name, change):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    old = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(old.copy()), old.dtype), name))
    return model


def save(model, path):
    onnx.save(model, path)
    return path


@cache
def some_hcps(count=100):
    """Different positions from seeded random games, late enough to have pieces in hand."""
    chooser, found = random.Random(1), {}
    board = Board()
    while len(found) < count:
        moves = board.legal_moves()
        if not moves or board.move_number > 150:
            board = Board()
            continue
        board.push(chooser.choice(sorted(moves)))
        if board.move_number % 3 == 0:
            found[board.hcp()] = None
    return np.frombuffer(b"".join(found), np.uint8).reshape(count, 32)


def some_packed(count=24, hand_planes=57):
    return pack_positions(some_hcps()[-count:], hand_planes=hand_planes)


def run_exactly(model, packed):
    """The graph as written, with no rewrite of ours or of the runtime's."""
    session = open_session(model, threads=1, optimize=False)
    shapes = {port.name: port.shape for port in session.get_inputs()}
    if "packed" in shapes:
        feed = {"packed": packed}
    else:
        planes = unpack_planes(packed, shapes["input2"][1])
        feed = dict(zip(("input1", "input2"), planes, strict=True))
    policy, value = session.run(["output_policy", "output_value"], feed)
    return policy, value.reshape(-1)


def assert_same(actual, expected, tolerance=1e-4):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


def distance(actual, expected):
    """The logits' error, relative to how much they vary from one position to another."""
    spread = np.linalg.norm(expected[0] - expected[0].mean(axis=0))
    return np.linalg.norm(actual[0] - expected[0]) / spread


def assert_near(actual, expected, policy=0.1, value=0.02):
    assert distance(actual, expected) < policy
    np.testing.assert_allclose(actual[1], expected[1], rtol=0, atol=value)
