"""A slow, obvious reference for fused steps, written from the contract in fused/steps.py."""

import numpy as np

from dlshogi_py.inference.fused.steps import DENSE_KINDS, Activation, Kind, Tensor
from dlshogi_py.rules.planes import unpack_planes


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def _convolve(x, weights):
    size = weights.shape[2]
    framed = np.pad(x.reshape(len(x), 9, 9, -1), [(0, 0), *[(size // 2,) * 2] * 2, (0, 0)])
    taps = (
        framed[:, f : f + 9, r : r + 9] @ weights[..., f, r].T for f, r in np.ndindex(size, size)
    )
    return sum(taps).reshape(len(x), 81, -1)


def _dense(x, step):
    taps = step.weights.shape[2]
    if step.by_rank:
        x = x.reshape(len(x), taps, step.rows, -1).swapaxes(1, 2)
    return np.einsum("nrti,oit->nro", x.reshape(len(x), step.rows, taps, -1), step.weights)


def _attend(x, step):
    about = step.attention
    parts = x.reshape(len(x), 81, 3 + about.gated, about.heads, -1)
    q, k, v, *g = parts.transpose(2, 0, 3, 1, 4)  # each is [position, head, square, channel]
    if about.epsilon is not None:
        q, k = (y / np.sqrt((y * y).mean(axis=-1, keepdims=True) + about.epsilon) for y in (q, k))
    weights = np.broadcast_to(about.weights, step.channels).reshape(about.heads, 1, -1)
    scores = (q * weights) @ k.swapaxes(-1, -2) + (0 if about.bias is None else about.bias)
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed = shares / shares.sum(axis=-1, keepdims=True) @ v * (_sigmoid(g[0]) if g else 1)
    return mixed.swapaxes(1, 2).reshape(len(x), 81, -1)


def own_work(step, x):
    """On [positions, rows, channels]. Levels come with their zero point taken off."""
    if step.kind in DENSE_KINDS:
        return _dense(x, step)
    if step.weights is not None:
        return _convolve(x, step.weights)
    if step.kind == Kind.ATTENTION:
        return _attend(x, step)
    if step.kind in (Kind.MEAN, Kind.MAX):  # a mean's scale does the dividing
        return (np.sum if step.kind == Kind.MEAN else np.max)(x, axis=1, keepdims=True)
    return x


def finish(step, x, values):
    def read(tensor, absent=0.0):
        if tensor is None:
            return absent
        return values[tensor] * (tensor.step.level_step if tensor.levels else 1)

    x = (x * step.scale + step.bias) * read(step.gate, 1.0) + read(step.shift) + read(step.skip)
    if step.file_shift is not None:
        x = x + read(step.file_shift)[:, np.arange(81) // 9]
    if step.rank_shift is not None:
        x = x + read(step.rank_shift)[:, np.arange(81) % 9]
    if step.embedding is not None:
        x = x + step.embedding
    if step.activation == Activation.RELU:
        x = np.maximum(x, 0)
    elif step.activation != Activation.LINEAR:
        x = _sigmoid(x * step.slope) * (x if step.activation == Activation.SWISH else 1)
    return x * read(step.factor, 1.0)


def run_steps(steps, packed, hand_planes=57):
    """Policy logits and win rates, computed in float64."""
    board, hands = (
        planes.reshape(len(packed), -1, 81).swapaxes(1, 2).astype(float)
        for planes in unpack_planes(packed, hand_planes)
    )
    values, outputs = {}, {}
    for step in steps:
        if step.kind in (Kind.POLICY, Kind.VALUE):
            flat = values[step.source].swapaxes(1, 2).reshape(len(packed), -1)
            outputs[step.kind] = flat + step.bias
            continue
        given = hands[:, :1] if step.kind == Kind.HANDS else board
        x = own_work(step, given if step.source is None else values[step.source])
        x = values[Tensor(step)] = finish(step, x, values)
        if step.level_step:
            low, high = -128 - step.zero_point, 127 - step.zero_point
            values[Tensor(step, levels=True)] = np.rint(x / step.level_step).clip(low, high)
    return outputs[Kind.POLICY], outputs[Kind.VALUE].reshape(-1)
