"""Blocks for `make_family`: attention as different exporters write it, and what comes with it."""

import numpy as np

VECTORS = ["exp___i9x32_fcl8_swish", "exp__bi10x32_fcl8_swish", "exp__by2x32_fcl8_relu"]
ORDERS = ["scale_last", "scale_first", "keys_first", "three_layers"]


def _integers(b, *values):
    return b.weight(f"integers{len(b.weights)}", values, np.int64)


def _number(b, value):
    return b.weight(f"number{len(b.weights)}", value)


def _swapped(b, x):
    return b.node("Transpose", [x], perm=[0, 1, 3, 2])


def _slices(b, x, channels, count):
    ends = [(part * channels, (part + 1) * channels, 1) for part in range(count)]
    return [b.node("Slice", [x, *(_integers(b, n) for n in end)]) for end in ends]


def _rms_norm(b, x, axis):
    mean = b.node("ReduceMean", [b.node("Pow", [x, _number(b, 2)]), _integers(b, axis)])
    return b.node("Div", [x, b.node("Sqrt", [b.node("Add", [mean, _number(b, 1e-6)])])])


def attention_block(b, name, x, channels, *, heads=2, order="scale_last", norm_axis=2):
    """Gated, with norms and a bias. Heads are [batch, head, channel, square] until the products."""
    if order == "three_layers":
        parts = [b.conv(f"{name}.{part}", x, channels, channels, 1) for part in "qkvg"]
    else:
        parts = _slices(b, b.conv(f"{name}.qkvg", x, channels, 4 * channels, 1), channels, 4)
    q, k, v = (b.node("Reshape", [y, _integers(b, 0, heads, -1, 81)]) for y in parts[:3])
    q, k = _rms_norm(b, q, norm_axis), _rms_norm(b, k, norm_axis)
    bias, root = b.normal(f"{name}.bias", (heads, 81, 81), 1), _number(b, (channels / heads) ** 0.5)
    if order == "keys_first":
        scores = b.node("Div", [b.node("MatMul", [_swapped(b, k), q]), root])
        mixed = b.node("MatMul", [v, b.node("Softmax", [b.node("Add", [scores, bias])], axis=2)])
    elif order == "scale_first":
        scores = b.node("MatMul", [b.node("Div", [_swapped(b, q), root]), k])
        shares = b.node("Softmax", [b.node("Add", [bias, scores])])
        mixed = _swapped(b, b.node("MatMul", [shares, _swapped(b, v)]))
    else:
        scores = b.node("Div", [b.node("MatMul", [_swapped(b, q), k]), root])
        shares = b.node("Softmax", [b.node("Add", [scores, bias])], axis=-1)
        mixed = b.node("MatMul", [v, _swapped(b, shares)])
    board = b.node("Reshape", [mixed, _integers(b, 0, channels, 9, 9)])
    gated = b.node("Mul", [board, b.node("Sigmoid", [parts[3]])])
    return b.node("Add", [b.conv(f"{name}.out", gated, channels, channels, 1), x])


def cross_block(b, name, x, channels):
    files, ranks = (
        b.node(
            "Conv", [x, b.normal(f"{name}.{n}", (channels, channels, *kernel), 0.3 / channels**0.5)]
        )
        for n, kernel in (("files", (1, 9)), ("ranks", (9, 1)))
    )
    lines = b.node("Add", [files, ranks])
    return b.act(b.node("Add", [lines, b.conv(f"{name}.square", x, channels, channels, 1)]))


def swiglu_block(b, name, x, channels):
    gate, value = _slices(b, b.conv(f"{name}.in", x, channels, 4 * channels, 1), 2 * channels, 2)
    hidden = b.node("Mul", [value, b.node("Mul", [gate, b.node("Sigmoid", [gate])])])
    return b.act(b.node("Add", [b.conv(f"{name}.out", hidden, 2 * channels, channels, 1), x]))


def every_new_block(b, name, x, channels, **attention):
    x = b.node("Add", [x, b.normal(f"{name}.embedding", (1, channels, 9, 9), 0.3)])
    x = cross_block(b, f"{name}.cross", x, channels)
    x = attention_block(b, f"{name}.attention", x, channels, **attention)
    return swiglu_block(b, f"{name}.swiglu", x, channels)


def transformer_block(b, name, x, channels):
    """With MatMul weights, LayerNorm and GELU, and one Gemm on all squares of all positions."""

    def norm(part, y):
        scale = b.weight(f"{name}.{part}", b.random.uniform(0.5, 1.5, channels))
        return b.node("LayerNormalization", [y, scale])

    def linear(part, y, inputs, outputs, bias=True):
        weights = b.normal(f"{name}.{part}.w", (inputs, outputs), inputs**-0.5)
        y = b.node("MatMul", [y, weights], f"{name}.{part}")
        return b.node("Add", [b.normal(f"{name}.{part}.b", outputs, 0.1), y]) if bias else y

    rows = b.node("Reshape", [x, _integers(b, 0, channels, 81)])
    x = b.node("Transpose", [rows], perm=[0, 2, 1])
    y = norm("norm1", x)
    q, k, v = (linear(part, y, channels, channels, bias=part != "k") for part in "qkv")
    scores = b.node("MatMul", [q, b.node("Transpose", [k], perm=[0, 2, 1])])
    shares = b.node("Softmax", [b.node("Mul", [scores, _number(b, channels**-0.5)])])
    flat = b.node("Reshape", [b.node("MatMul", [shares, v]), _integers(b, -1, channels)])
    y = b.dense(f"{name}.out", flat, channels, channels)
    x = b.node("Add", [b.node("Reshape", [y, _integers(b, -1, 81, channels)]), x])
    y = linear("up", norm("norm2", x), channels, 2 * channels)
    erf = b.node("Erf", [b.node("Div", [y, _number(b, 2**0.5)])])
    y = b.node("Mul", [b.node("Mul", [y, b.node("Add", [erf, _number(b, 1)])]), _number(b, 0.5)])
    x = b.node("Add", [linear("down", y, 2 * channels, channels), x])
    rows = b.node("Transpose", [x], perm=[0, 2, 1])
    return b.node("Reshape", [rows, _integers(b, 0, channels, 9, 9)])
