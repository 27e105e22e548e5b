"""Fits each INT8 layer's weights and bias to the inputs that it really gets.

Weights are rounded one input at a time, and each rounding error is passed on to the weights of
correlated inputs (the GPTQ method). Then the bias gives each channel the mean that it has in FP32.
Layers are done in order, each on the output of the finished ones before it.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dlshogi_py.calibration.partial_run import PartialRun
from dlshogi_py.onnx_model.qdq import LEVELS, Layer, pair_before
from dlshogi_py.onnx_model.simplify import bias_of, is_plain_convolution

_MAX_PATCHES = 16_384  # their correlations are most of the cost


def fit_layers(
    model: onnx.ModelProto,
    layers: Sequence[Layer],
    means: Mapping[str, NDArray[np.float64]],
    packed: NDArray[np.uint8],
    progress: Callable[[int, int], None],
    threads: int = 0,
) -> onnx.ModelProto:
    """`means` has each layer's mean input in FP32, over the same positions."""
    partial_run = PartialRun(model, packed, threads)
    graph = partial_run.graph
    for index, layer in enumerate(layers):
        progress(index, len(layers))
        conv = graph.producer(layer.name)
        assert conv is not None
        pair = pair_before(graph, conv.input[1])
        assert pair is not None
        weight, scales = (graph.constants[name] for name in pair[0].input[:2])
        if not is_plain_convolution(graph, conv, weight):
            continue
        inputs, size = partial_run.compute(conv.input[0]), weight.shape[2]
        rows = weight.reshape(len(weight), -1)
        steps = round_weights(rows / scales[:, None], _some_patches(inputs, size))
        rounded = (steps * scales[:, None]).astype(np.float32)
        mean = inputs.mean(axis=0, dtype=np.float64)
        shift = rows @ _mean_patch(means.get(layer.source, mean), size)
        shift -= rounded @ _mean_patch(mean, size)
        bias = np.asarray(bias_of(graph, conv, len(weight)) + shift, np.float32)
        pair[0].input[0] = graph.constant(f"{layer.name}/rounded", rounded.reshape(weight.shape))
        conv.input[2:] = [graph.constant(f"{layer.name}/corrected", bias)]
    return graph.to_model()


def round_weights(rows: NDArray[np.float32], patches: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whole numbers near `rows` [outputs, n] whose products with `patches` [m, n] vary least."""
    count, size = patches.shape
    centred = patches - patches.mean(axis=0)  # the bias takes care of the mean
    covariance = (centred.T @ centred).astype(np.float64)
    # The fewer the patches, the less their correlations are to be trusted.
    damping = (0.01 + 0.1 * size / count) * covariance.trace() / size
    covariance[np.diag_indices(size)] += damping or 1
    lower = np.linalg.cholesky(covariance)
    shares = np.ascontiguousarray((lower / lower.diagonal()).T, np.float32)
    targets = np.ascontiguousarray(rows.T)
    errors = np.zeros_like(targets)
    for k in reversed(range(size)):
        wanted = targets[k] + shares[k, k + 1 :] @ errors[k + 1 :]
        errors[k] = targets[k] - np.rint(wanted).clip(-LEVELS, LEVELS)
    return np.asarray(np.rint(targets - errors).T)


def _windows(values: NDArray[np.floating], size: int) -> NDArray[np.floating]:
    """[n, channels, files, ranks, size, size]: what a convolution sees from each square."""
    margin = [(0, 0)] * 2 + [(size // 2, size // 2)] * 2
    return sliding_window_view(np.pad(values, margin), (size, size), axis=(2, 3))


def _mean_patch(mean: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    return np.asarray(_windows(mean[None], size).mean(axis=(0, 2, 3)).reshape(-1))


def _some_patches(inputs: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    shape = (len(inputs), *inputs.shape[2:])
    places = np.random.default_rng(0).permutation(np.prod(shape))[:_MAX_PATCHES]
    position, file, rank = np.unravel_index(places, shape)
    patches = _windows(inputs, size)[position, :, file, rank]
    return np.asarray(patches.reshape(len(places), -1), np.float32)
