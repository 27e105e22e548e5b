"""Turns an ONNX graph into steps, folding each elementwise node into the step before it."""

import math
from collections import Counter
from collections.abc import Callable
from graphlib import TopologicalSorter

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.errors import UserError
from dlshogi_py.inference.fused.patterns import (
    Weights,
    join_swishes,
    pair_arguments,
    refusal,
    unknown,
    weights_of,
)
from dlshogi_py.inference.fused.steps import (
    MAX_INT8_DEPTH,
    MAX_INT8_INPUTS,
    SQUARES,
    Activation,
    Kind,
    Numbers,
    Step,
    Tensor,
)
from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS, Graph, attribute
from dlshogi_py.onnx_model.simplify import is_plain_convolution
from dlshogi_py.rules.features import LABELS

# What a step does after its own work, in order. It can take on only what comes later than it has.
_AFFINE, _GATE, _SHIFT, _SKIP, _ACTIVATION, _CLOSED = range(6)


def fuse(simplified: onnx.ModelProto) -> list[Step]:
    """The steps in the order they run. Raises UserError for a graph that it does not know."""
    joined = Graph(simplified)
    shapes = joined.shapes()
    join_swishes(joined)
    return _Fusion(Graph(joined.to_model()), shapes).steps()


def _stage(step: Step) -> int:
    done = (step.gate, step.shift, step.skip, step.activation or None)
    stages = [stage + 1 for stage, part in enumerate(done, _GATE) if part is not None]
    return _CLOSED if step.level_step else max(stages, default=_AFFINE)


def _stem(board: Tensor, weights: Weights, bias: Numbers) -> Step:
    step = board.step.level_step
    # What a set bit has become.
    one = min(round(1 / step), 127 - board.step.zero_point) * step if board.levels else 1.0
    if board.levels and weights.steps is not None:
        kind, values, scale = Kind.STEM_INT8, weights.values, one * weights.steps
    else:
        kind, values, scale = Kind.STEM_FLOAT, weights.real(), np.full(len(weights.values), one)
    margin = (3 - values.shape[2]) // 2
    taps = np.pad(values, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    return Step(kind, SQUARES, len(taps), None, taps, scale, bias)


class _Fusion:
    def __init__(self, graph: Graph, shapes: dict[str, tuple[int, ...]]) -> None:
        self._graph, self._shapes = graph, shapes
        self._readers = Counter(n for x in graph.nodes if x.op_type != "Shape" for n in x.input)
        self._readers.update(OUTPUTS)
        board, hands = (shapes[name][1] for name in INPUTS)
        # Each plane of input2 is one number, so it is a vector whatever its shape says.
        self._tensors = {
            INPUTS[0]: Tensor(Step(Kind.BOARD, SQUARES, board)),
            INPUTS[1]: Tensor(Step(Kind.HANDS, 1, hands)),
        }
        self._shared: set[Step] = set()  # whose result has several readers, and must stay as it is
        self._output_biases: dict[str, NDArray[np.float64]] = {}
        self._handlers: dict[str, Callable[[NodeProto], Tensor]] = {
            "Conv": self._convolution,
            "BatchNormalization": self._norm,
            "QuantizeLinear": self._quantize,
            "DequantizeLinear": self._dequantize,
            "Add": self._add,
            "Mul": self._multiply,
            **dict.fromkeys(("Gemm", "MatMul"), self._dense),
            **dict.fromkeys(("Relu", "Sigmoid", "Swish"), self._activate),
            **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), self._pool),
            **dict.fromkeys(("GlobalMaxPool", "ReduceMax"), self._pool),
            **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"), self._view),
            "Expand": self._view,
        }

    def steps(self) -> list[Step]:
        self._shared |= {tensor.step for tensor in self._tensors.values()}
        for node in self._graph.nodes:
            # The rest work on weights or shapes, and are looked at by the nodes that use them.
            if node.op_type != "Shape" and any(name in self._tensors for name in node.input):
                if node.op_type not in self._handlers:
                    raise unknown(node)
                tensor = self._tensors[node.output[0]] = self._handlers[node.op_type](node)
                if self._readers[node.output[0]] > 1:
                    self._shared.add(tensor.step)
        pending = [self._output(OUTPUTS[0], Kind.POLICY), self._output(OUTPUTS[1], Kind.VALUE)]
        needs: dict[Step, list[Step]] = {}
        while pending:
            if (step := pending.pop()) not in needs:
                needs[step] = [tensor.step for tensor in step.inputs]
                pending += needs[step]
        if any(step.kind == Kind.BOARD for step in needs):
            raise refusal("input1 going anywhere but into a convolution")
        return list(TopologicalSorter(needs).static_order())

    def _output(self, name: str, kind: Kind) -> Step:
        size = LABELS if kind == Kind.POLICY else 1
        source = self._floats(self._tensors[name]) if name in self._tensors else None
        if source is None or source.step.rows * source.step.channels != size:
            raise UserError(f"{name} is not {size} numbers that depend on the position")
        bias = self._output_biases.get(name, 0.0)
        return Step(kind, source.step.rows, source.step.channels, source, bias=bias)

    def _input(self, node: NodeProto, index: int = 0) -> Tensor:
        if node.input[index] not in self._tensors or node.input[index] in self._output_biases:
            raise unknown(node, "of such inputs")
        return self._tensors[node.input[index]]

    def _floats(self, tensor: Tensor) -> Tensor:
        if not tensor.levels:
            return tensor
        step = tensor.step
        return Tensor(
            Step(Kind.DEQUANTIZE, step.rows, step.channels, tensor, scale=step.level_step)
        )

    def _is_open(self, tensor: Tensor, stage: int) -> bool:
        return tensor.step not in self._shared and _stage(tensor.step) <= stage

    def _open(self, tensor: Tensor, stage: int) -> Step:
        """A step that gives `tensor` and can still take on `stage`."""
        tensor = self._floats(tensor)
        step = tensor.step
        return (
            step
            if self._is_open(tensor, stage)
            else Step(Kind.COPY, step.rows, step.channels, tensor)
        )

    def _constant(self, node: NodeProto, index: int) -> NDArray[np.float64]:
        if node.input[index] not in self._graph.constants:
            raise unknown(node, "with computed weights")
        return self._graph.constants[node.input[index]].astype(np.float64)

    def _bias(self, node: NodeProto, channels: int) -> Numbers:
        if len(node.input) < 3 or not node.input[2]:
            return 0.0
        return np.broadcast_to(self._constant(node, 2).reshape(-1), channels)

    def _per_channel(self, node: NodeProto, index: int, tensor: Tensor) -> Numbers:
        values, shape = self._constant(node, index), self._shapes.get(node.output[0], ())
        spread = (1,) * (len(shape) - values.ndim) + values.shape
        if values.size == 1:
            return float(values.reshape(()))
        if not shape or not values.size == spread[1] == shape[1] == tensor.step.channels:
            raise unknown(node, "with a constant that is not one number a channel")
        return values.reshape(-1)

    def _affine(self, tensor: Tensor, scale: Numbers, bias: Numbers) -> Tensor:
        step = self._open(tensor, _AFFINE)
        step.scale, step.bias = step.scale * scale, step.bias * scale + bias
        return Tensor(step)

    def _convolution(self, node: NodeProto) -> Tensor:
        source, weights = self._input(node), weights_of(self._graph, node)
        outputs, inputs, *kernel = weights.values.shape
        plain = is_plain_convolution(self._graph, node, weights.values)
        if not plain or inputs != source.step.channels:
            raise unknown(node, f"of {kernel} with such padding, strides or groups")
        rows, bias = source.step.rows, self._bias(node, outputs)
        if source.step.kind == Kind.BOARD and kernel in ([1, 1], [3, 3]):
            return Tensor(_stem(source, weights, bias))
        if kernel == [1, 1]:
            return Tensor(self._product(source, weights, rows, 1.0, bias))
        if kernel != [3, 3] or rows != SQUARES or inputs > MAX_INT8_INPUTS:
            raise unknown(node, f"of {kernel} over {inputs} channels of this input")
        # With a zero point a level may be twice as far from zero, so only half as many fit a sum.
        fits = not source.step.zero_point or 2 * inputs <= MAX_INT8_INPUTS
        if source.levels and weights.steps is not None and fits:
            scale = weights.steps * source.step.level_step
            return Tensor(Step(Kind.CONV_INT8, rows, outputs, source, weights.values, scale, bias))
        source = self._floats(source)
        return Tensor(Step(Kind.CONV_FLOAT, rows, outputs, source, weights.real(), bias=bias))

    def _dense(self, node: NodeProto) -> Tensor:
        source, weights = self._input(node), weights_of(self._graph, node)
        if not attribute(node, "transB", 0):
            weights = Weights(weights.real().T)
        size = source.step.channels * source.step.rows
        is_flat = self._shapes.get(node.input[0], ())[1:] == weights.values.shape[1:] == (size,)
        if not is_flat or attribute(node, "transA", 0):
            raise unknown(node, "other than on a flattened position")
        bias = self._bias(node, len(weights.values)) * attribute(node, "beta", 1.0)
        return Tensor(self._product(source, weights, 1, attribute(node, "alpha", 1.0), bias))

    def _product(
        self, source: Tensor, weights: Weights, rows: int, scale: float, bias: Numbers
    ) -> Step:
        """A dense layer: in integers if both its input and its weights are."""
        outputs = len(weights.values)
        shape = (outputs, source.step.channels, -1)
        if source.levels and weights.steps is not None and weights.values[0].size <= MAX_INT8_DEPTH:
            steps = scale * weights.steps * source.step.level_step
            matrix = weights.values.reshape(shape)
            return Step(Kind.DENSE_INT8, rows, outputs, source, matrix, steps, bias)
        matrix = weights.real().reshape(shape)
        return Step(Kind.DENSE, rows, outputs, self._floats(source), matrix, scale, bias)

    def _norm(self, node: NodeProto) -> Tensor:
        source = self._input(node)
        gamma, beta, mean, variance = (self._constant(node, index) for index in range(1, 5))
        if len(gamma) != source.step.channels:
            raise unknown(node, "of a flattened board")
        scale = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        return self._affine(source, scale, beta - mean * scale)

    def _activate(self, node: NodeProto) -> Tensor:
        source = self._input(node)
        step = self._open(source, _ACTIVATION)
        step.activation = Activation[node.op_type.upper()]
        alpha = attribute(node, "alpha", 1.0)
        step.slope = self._per_channel(node, 1, source) if len(node.input) > 1 else alpha
        return Tensor(step)

    def _operands(self, node: NodeProto) -> tuple[Tensor, Tensor]:
        """The one with more rows first."""
        a, b = self._input(node, 0), self._input(node, 1)
        first, second = (self._shapes.get(name, ()) for name in node.input)
        if not first or len(first) != len(second) or a.step.channels != b.step.channels:
            raise unknown(node, "of such shapes")
        return (a, b) if a.step.rows >= b.step.rows else (b, a)

    def _add(self, node: NodeProto) -> Tensor:
        index = self._constant_operand(node)
        if index is not None:
            source, values = self._input(node, 1 - index), self._constant(node, index)
            if node.output[0] in OUTPUTS and values.shape[-1:] == (values.size,) == (LABELS,):
                self._output_biases[node.output[0]] = values.reshape(-1)
                return source
            return self._affine(source, 1.0, self._per_channel(node, index, source))
        a, b = self._operands(node)
        if a.step.rows != b.step.rows:
            step = self._open(a, _SHIFT)
            step.shift = self._floats(b)
        else:
            a, b = (a, b) if self._is_open(a, _SKIP) else (b, a)
            step = self._open(a, _SKIP)
            step.skip = b
        return Tensor(step)

    def _multiply(self, node: NodeProto) -> Tensor:
        index = self._constant_operand(node)
        if index is not None:
            source = self._input(node, 1 - index)
            return self._affine(source, self._per_channel(node, index, source), 0.0)
        a, b = self._operands(node)
        if b.step.rows != 1:
            raise unknown(node, "of two boards")
        step = self._open(a, _GATE)
        step.gate = self._floats(b)
        return Tensor(step)

    def _constant_operand(self, node: NodeProto) -> int | None:
        return next((i for i in (0, 1) if node.input[i] not in self._tensors), None)

    def _quantize(self, node: NodeProto) -> Tensor:
        source, (scale, zero) = self._floats(self._input(node)), pair_arguments(self._graph, node)
        if scale.size != 1:
            raise unknown(node, "with a scale for each channel")
        step = source.step
        if step.level_step and (step.level_step, step.zero_point) != (scale.item(), zero):
            step = Step(Kind.COPY, step.rows, step.channels, source)
        step.level_step, step.zero_point = scale.item(), zero
        return Tensor(step, levels=True)

    def _dequantize(self, node: NodeProto) -> Tensor:
        source, (scale, zero) = self._input(node), pair_arguments(self._graph, node)
        quantized = source.step.level_step, source.step.zero_point
        if not source.levels or scale.size != 1 or (scale.item(), zero) != quantized:
            raise unknown(node, "with another scale than its QuantizeLinear")
        return source

    def _pool(self, node: NodeProto) -> Tensor:
        source = self._floats(self._input(node))
        over_board = self._shapes.get(node.input[0], ())[2:] == (9, 9)
        if node.op_type.startswith("Reduce"):
            over_board &= len(node.input) > 1 and sorted(self._constant(node, 1) % 4) == [2, 3]
        if not over_board:
            raise unknown(node, "other than over the board")
        if source.step.rows == 1:
            return source
        if "Max" in node.op_type:
            return Tensor(Step(Kind.MAX, 1, source.step.channels, source))
        return Tensor(Step(Kind.MEAN, 1, source.step.channels, source, scale=1 / SQUARES))

    def _view(self, node: NodeProto) -> Tensor:
        """A board may be flattened, and a vector may gain or lose axes of size 1."""
        source, shape = self._input(node), self._shapes.get(node.output[0])
        channels, rows = source.step.channels, source.step.rows
        allowed = [(channels * rows,), (channels, 9, 9)]
        allowed += [(channels, 1), (channels, 1, 1)] * (rows == 1) + [()] * (channels * rows == 1)
        before = self._shapes.get(node.input[0], ())
        keeps_size = (
            math.prod(before[1:]) == math.prod((shape or ())[1:]) or node.op_type == "Expand"
        )
        if not shape or shape[1:] not in allowed or not keeps_size:
            raise unknown(node, f"to {shape}")
        return source
