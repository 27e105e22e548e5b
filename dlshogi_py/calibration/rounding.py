"""Fits each INT8 layer's weights and bias, so that its output comes nearest to FP32's.

Layers are done in order, each on the output of the finished ones before it:

1. Least squares moves the weights to make up for what it can of the errors that reach the layer,
   through its input and through the skip connection that is added to its output.
2. The weights are rounded one input at a time, and each rounding error is passed on to the
   weights of correlated inputs (the GPTQ method).
3. The bias gives each channel the mean that it has in FP32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from dlshogi_py.onnx_model.graph import Graph, declared_shapes
from dlshogi_py.onnx_model.linear import outputs_first, shift_bias
from dlshogi_py.onnx_model.qdq import LEVELS, Layer, pair_before, weight_scales
from dlshogi_py.onnx_model.reference import (
    fixed_batches,
    open_session,
    run_session,
    without_repeats,
)
from dlshogi_py.onnx_model.simplify import is_plain_convolution

_Floats = NDArray[np.float32]


class PartialRun:
    """Runs a graph a part at a time, so that each layer can be changed before it is reached.

    It holds, for all the positions, just the tensors that the rest of the graph still reads.
    """

    def __init__(self, model: onnx.ModelProto, packed: NDArray[np.uint8], threads: int) -> None:
        self.graph = Graph(model)  # its constants may be changed between parts
        self._model, self._threads = model, threads
        self._waiting = list(self.graph.nodes)
        planes = declared_shapes(model.graph.input)["input2"][1]
        self._batches = list(fixed_batches(packed, planes))

    def holds(self, name: str) -> bool:
        return name in self._batches[0][1]

    def compute(self, name: str) -> NDArray[np.float32]:
        """Run what `name` needs and has not run yet."""
        needed, nodes = {name}, list[NodeProto]()
        for node in reversed(self._waiting):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        self._waiting = [node for node in self._waiting if not any(node is n for n in nodes)]
        wanted = {name, *(source for node in self._waiting for source in node.input)}
        if nodes:
            outputs = [output for node in nodes for output in node.output if output in wanted]
            inputs = sorted(needed & self._batches[0][1].keys())
            session = self._session(nodes, inputs, outputs)
            for _, values in self._batches:
                results = run_session(session, outputs, {i: values[i] for i in inputs})
                values.update(zip(outputs, results, strict=True))
                for spent in values.keys() - wanted:
                    del values[spent]
        return np.concatenate(
            [without_repeats(values[name], count) for count, values in self._batches]
        )

    def _session(self, nodes: list[NodeProto], inputs: list[str], outputs: list[str]) -> Any:
        known, constants = self._batches[0][1], self.graph.constants
        read = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "part",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(known[name].dtype), known[name].shape
                )
                for name in inputs
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(constants[name], name) for name in read & constants.keys()],
        )
        part = helper.make_model(
            graph,
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            ir_version=self._model.ir_version,
        )
        return open_session(part, threads=self._threads, optimize=False)


def fit_layers(
    model: onnx.ModelProto,
    floats: onnx.ModelProto,
    layers: Sequence[Layer],
    packed: NDArray[np.uint8],
    progress: Callable[[int, int], None],
    threads: int = 0,
) -> onnx.ModelProto:
    """`model` is `floats` with Q/DQ pairs."""
    rounded, exact = (PartialRun(x, packed, threads) for x in (model, floats))
    for index, layer in enumerate(layers):
        progress(index, len(layers))
        source, node = exact.graph.producer(layer.name), rounded.graph.producer(layer.name)
        assert source is not None and node is not None
        is_conv = layer.op_type == "Conv"
        if is_conv and not is_plain_convolution(exact.graph, source):
            continue
        weight = outputs_first(source, exact.graph.constants[source.input[1]])
        inputs = rounded.compute(node.input[0])
        errors = exact.compute(layer.source) - inputs
        if is_conv:
            fitted, scales, shift = _fitted(
                weight, inputs, errors, _skip_errors(layer, rounded, exact)
            )
        else:  # each of a matrix's rows is a board of one square
            kernel, inputs, errors = (
                x.reshape(-1, x.shape[-1], 1, 1) for x in (weight, inputs, errors)
            )
            fitted, scales, shift = _fitted(kernel, inputs, errors, None)
        fitted = outputs_first(source, fitted.reshape(weight.shape))
        _set_layer(rounded.graph, layer, fitted, scales, shift)
    return rounded.graph.to_model()


def _skip_errors(layer: Layer, rounded: PartialRun, exact: PartialRun) -> _Floats | None:
    """FP32's values less INT8's, of a board that is known already and is added to the layer's."""

    def added(run: PartialRun) -> _Floats | None:
        readers: list[NodeProto] = run.graph.consumers(layer.name)
        others = [name for name in readers[0].input if name != layer.name]
        if len(readers) > 1 or readers[0].op_type != "Add" or not others:
            return None
        return run.compute(others[0]) if run.holds(others[0]) else None

    wanted, found = added(exact), added(rounded)
    if wanted is None or found is None or found.shape[1:] != (layer.weights[0], 9, 9):
        return None
    return wanted - found


def _patch_count(outputs: int, size: int) -> int:
    """More patches fit better, but their correlations cost the square of a patch's size.

    So layers of up to 64 channels take 1,024 for each output, and those from 160 on take 12,288.
    """
    affordable = max(12_288, round(16_384 * (9 * 128 / size) ** 2))
    return min(1024 * outputs, affordable)


def _fitted(
    weight: _Floats, inputs: _Floats, input_errors: _Floats, skip_errors: _Floats | None
) -> tuple[_Floats, _Floats, NDArray[np.float64]]:
    """The rounded weights, their scales, and what to add to the bias."""
    kernel = weight.shape[2:]
    rows = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)  # in the order of a patch
    shape = (len(inputs), *_windows(inputs[:1], kernel).shape[1:3])
    some = np.random.default_rng(0).permutation(np.prod(shape))[: _patch_count(*rows.shape)]
    places = np.unravel_index(some, shape)

    def patches(values: _Floats, kernel: tuple[int, ...]) -> _Floats:
        return np.asarray(_windows(values, kernel)[places].reshape(len(some), -1))

    def mean_patch(values: _Floats, kernel: tuple[int, ...]) -> NDArray[np.float64]:
        mean = values.mean(axis=0, dtype=np.float64, keepdims=True)
        return np.asarray(_windows(mean, kernel).mean(axis=(0, 1, 2)).reshape(-1))

    missing = patches(input_errors, kernel) @ rows.T
    shift = rows @ mean_patch(input_errors, kernel)
    if skip_errors is not None and skip_errors.shape[2:] == shape[1:]:
        missing += patches(skip_errors, (1, 1))
        shift += mean_patch(skip_errors, (1, 1))
    seen = patches(inputs, kernel)
    seen -= seen.mean(axis=0)  # the bias takes care of the mean
    covariance = damped_covariance(seen)
    moved = (rows + np.linalg.solve(covariance, seen.T @ missing).T).astype(np.float32)
    scales = weight_scales(moved)
    fitted = round_weights(moved / scales[:, None], covariance) * scales[:, None]
    shift += (rows - fitted) @ mean_patch(inputs, kernel)
    return fitted.reshape(len(weight), *kernel, -1).transpose(0, 3, 1, 2), scales, shift


def damped_covariance(centred: _Floats) -> NDArray[np.float64]:
    count, size = centred.shape
    covariance = (centred.T @ centred).astype(np.float64)
    # The fewer the patches, the less their correlations are to be trusted.
    damping = (0.01 + 0.1 * size / count) * covariance.trace() / size
    covariance[np.diag_indices(size)] += damping or 1
    return covariance


def round_weights(rows: _Floats, covariance: NDArray[np.float64]) -> _Floats:
    """Whole numbers near `rows` [outputs, n] whose products with such inputs are off least."""
    lower = np.linalg.cholesky(covariance)
    shares = np.ascontiguousarray((lower / lower.diagonal()).T, np.float32)
    targets = np.ascontiguousarray(rows.T)
    errors = np.zeros_like(targets)
    for k in reversed(range(len(covariance))):
        wanted = targets[k] + shares[k, k + 1 :] @ errors[k + 1 :]
        errors[k] = targets[k] - np.rint(wanted).clip(-LEVELS, LEVELS)
    return np.asarray(np.rint(targets - errors).T)


def _windows(values: NDArray[np.floating], kernel: tuple[int, ...]) -> NDArray[np.floating]:
    """[n, files, ranks, *kernel, channels]: what a convolution sees for each of its outputs."""
    margin = min(kernel) // 2
    framed = np.pad(values.transpose(0, 2, 3, 1), [(0, 0), *[(margin, margin)] * 2, (0, 0)])
    return np.moveaxis(sliding_window_view(framed, kernel, axis=(1, 2)), 3, 5)


def _set_layer(
    graph: Graph, layer: Layer, weight: _Floats, scales: _Floats, shift: NDArray[np.float64]
) -> None:
    node = graph.producer(layer.name)
    assert node is not None
    pair = pair_before(graph, node.input[1])
    assert pair is not None
    pair[0].input[0] = graph.constant(f"{layer.name}/rounded", np.ascontiguousarray(weight))
    pair[0].input[1] = pair[1].input[1] = graph.constant(f"{layer.name}/steps", scales)
    shift_bias(graph, node, shift)
