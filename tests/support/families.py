"""The layouts of dlshogi and its forks that `make_network` does not cover."""

import numpy as np
from onnx import TensorProto, helper
from support.models import _Builder


def _residual(b, name, x, channels):
    y = b.act(b.conv(f"{name}.conv1", x, channels, channels, 3))
    return b.act(b.node("Add", [b.conv(f"{name}.conv2", y, channels, channels, 3), x]))


def _preactivated(b, name, x, channels):
    y = b.conv(f"{name}.conv1", b.act(b.norm(f"{name}.norm1", x, channels)), channels, channels, 3)
    y = b.conv(f"{name}.conv2", b.act(b.norm(f"{name}.norm2", y, channels)), channels, channels, 3)
    return b.node("Add", [y, x])


def _gated(b, name, x, channels):
    y = b.act(b.conv(f"{name}.conv1", x, channels, channels, 3))
    y = b.act(b.conv(f"{name}.conv2", y, channels, channels, 3))
    mean = b.node("ReduceMean", [y, b.weight(f"{name}.axes", [-1, -2], np.int64)])
    gate = b.conv(f"{name}.fc2", b.act(b.conv(f"{name}.fc1", mean, channels, 4, 1)), 4, channels, 1)
    return b.act(b.node("Add", [b.node("Mul", [y, b.node("Sigmoid", [gate])]), x]))


def _bottleneck(b, name, x, channels):
    y = b.act(b.conv(f"{name}.down", x, channels, 8, 1))
    y = b.act(b.conv(f"{name}.conv", y, 8, 8, 3))
    return b.act(b.node("Add", [b.conv(f"{name}.up", y, 8, channels, 1), x]))


def _pooled(b, name, x, channels):
    y = b.act(b.conv(f"{name}.conv1", x, channels, channels, 3))
    mean = b.conv(f"{name}.mean", b.node("GlobalAveragePool", [y]), channels, channels, 1)
    peak = b.conv(f"{name}.peak", b.node("GlobalMaxPool", [y]), channels, channels, 1)
    y = b.node(
        "Add", [b.conv(f"{name}.conv2", y, channels, channels, 3), b.node("Add", [mean, peak])]
    )
    return b.act(b.node("Add", [y, x]))


def _nested(b, name, x, channels):
    """A bottleneck with a skip and a file's line inside it, and then a pooling block."""
    inner = b.node("Relu", [b.conv(f"{name}.down", x, channels, 8, 1)])
    files = b.node("Conv", [inner, b.normal(f"{name}.files", (8, 8, 1, 9), 0.1)])
    y = _residual(b, name, inner, 8)
    y = b.act(b.node("Add", [b.node("Add", [y, files]), b.conv(f"{name}.conv3", y, 8, 8, 3)]))
    x = b.act(b.node("Add", [x, b.conv(f"{name}.up", y, 8, channels, 1)]))
    own, pooled = (b.node("Relu", [b.conv(f"{name}.{n}", x, channels, channels, 1)]) for n in "ab")
    pools = [b.node(kind, [pooled], kernel_shape=[9, 9]) for kind in ("MaxPool", "AveragePool")]
    vector = b.node("Flatten", [b.node("Concat", pools, axis=1)])
    vector = b.dense(f"{name}.dense", vector, 2 * channels, channels)
    vector = b.node("Unsqueeze", [vector, b.weight(f"{name}.axes", [2, 3], np.int64)])
    y = b.conv(f"{name}.out", b.node("Add", [own, vector]), channels, channels, 1)
    return b.act(b.node("Add", [y, x]))


def _attending(b, name, x, channels):
    x = _residual(b, name, x, channels)
    rows = b.node("Reshape", [x, b.weight(f"{name}.rows", [0, channels, 81], np.int64)])
    tokens = b.node("Transpose", [rows], perm=[0, 2, 1])
    query = b.node("MatMul", [tokens, b.normal(f"{name}.q", (channels, channels), 0.1)])
    attention = b.node("Softmax", [b.node("MatMul", [query, rows])], axis=-1)
    mixed = b.node("Transpose", [b.node("MatMul", [attention, tokens])], perm=[0, 2, 1])
    board = b.weight(f"{name}.board", [0, channels, 9, 9], np.int64)
    return b.node("Add", [b.node("Reshape", [mixed, board]), x])


FAMILIES = {
    "residual": _residual,
    "preactivated": _preactivated,
    "gated": _gated,
    "bottleneck": _bottleneck,
    "pooled": _pooled,
    "nested": _nested,
    "attending": _attending,
}


def make_family(family, activation="relu", *, channels=16, blocks=2, hand_planes=57, stem=3):
    """`family` is a name, or a function that adds a block."""
    block = FAMILIES.get(family, family)
    b = _Builder(activation, 0)
    hands = b.conv("hands", "input2", hand_planes, channels, 1)
    x = b.node("Add", [b.conv("stem", "input1", 62, channels, stem), hands])
    x = x if family == "preactivated" else b.act(x)
    for index in range(blocks):
        x = block(b, f"block{index}", x, channels)
    x = b.act(b.norm("last", x, channels)) if family == "preactivated" else x
    logits = b.node("Flatten", [b.conv("policy", x, channels, 27, 1)])
    b.node("Add", [logits, b.normal("policy.bias", 2187, 0.1)], "output_policy")
    value = b.node("Flatten", [b.act(b.conv("value", x, channels, 3, 1))])
    b.node("Sigmoid", [b.dense("fc2", b.act(b.dense("fc1", value, 243, 8)), 8, 1)], "output_value")

    def port(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape])

    inputs = [port("input1", 62, 9, 9), port("input2", hand_planes, 9, 9)]
    outputs = [port("output_policy", 2187), port("output_value", 1)]
    graph = helper.make_graph(b.nodes, "test", inputs, outputs, b.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
