"""Turns an ONNX graph into steps, folding each elementwise node into the step before it."""

import math
from collections import Counter
from collections.abc import Callable
from graphlib import TopologicalSorter

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.inference.fused import layers
from dlshogi_py.inference.fused.attention import BATCH, OPERATORS, Block, join_attention
from dlshogi_py.inference.fused.layers import floats
from dlshogi_py.inference.fused.moves import PICKS, RESHAPES, moved, only_moves
from dlshogi_py.inference.fused.patterns import (
    Weights,
    add_lines_to_boards,
    join_swishes,
    pair_arguments,
    refusal,
    unknown,
    weights_of,
)
from dlshogi_py.inference.fused.pooling import POOLS, join_pools, split_joined_vectors
from dlshogi_py.inference.fused.steps import (
    MAX_INT8_INPUTS,
    SQUARES,
    Activation,
    Kind,
    Numbers,
    Step,
    Tensor,
)
from dlshogi_py.onnx_model.attention import order_attention
from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS, Graph, attribute
from dlshogi_py.onnx_model.shapes import shapes_at
from dlshogi_py.onnx_model.simplify import LINES, is_plain_convolution
from dlshogi_py.onnx_model.zero_points import with_zero_points
from dlshogi_py.rules.features import LABELS
from dlshogi_py.util.errors import UserError

# What a step does after its own work, in order. It can take on only what comes later than it has,
# or a term of the sum that it does not have yet.
_STAGES = {
    "affine": 0,
    "gate": 1,
    **dict.fromkeys(("shift", "file_shift", "rank_shift", "embedding", "skip"), 2),
    "activation": 3,
    "factor": 4,
}


def fuse(simplified: onnx.ModelProto) -> list[Step]:
    """The steps in the order they run. Raises UserError for a graph that it does not know."""
    ordered = order_attention(with_zero_points(simplified))
    joined = Graph(ordered)
    shapes = joined.shapes()
    # ONNX's inference loses a size that is worked out from the batch's, as in view(n, c, -1).
    if lost := [x for node in joined.nodes for x in node.output if 0 in shapes.get(x, (0, 0))[1:]]:
        known = shapes_at(ordered, BATCH)
        shapes |= {name: shape for name in lost if (shape := known.shape(name))}
    join_swishes(joined)
    add_lines_to_boards(joined, shapes)
    join_pools(joined, shapes)
    split_joined_vectors(joined, shapes)
    blocks = join_attention(joined, shapes_at(ordered, BATCH)) if joined.of_type("Softmax") else {}
    return _Fusion(Graph(joined.to_model()), shapes, blocks).steps()


def _can_take(step: Step, part: str) -> bool:
    unset = (None, Activation.LINEAR)
    has = [x for x in _STAGES if not any(getattr(step, x, None) is value for value in unset)]
    return not step.level_step and all(x != part and _STAGES[x] <= _STAGES[part] for x in has)


class _Fusion:
    def __init__(
        self, graph: Graph, shapes: dict[str, tuple[int, ...]], blocks: dict[str, Block]
    ) -> None:
        self._graph, self._shapes, self._blocks = graph, shapes, blocks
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
            "Div": self._divide,
            **dict.fromkeys(("Gemm", "MatMul"), self._dense),
            **dict.fromkeys(("Relu", "Sigmoid", "Swish"), self._activate),
            **dict.fromkeys(POOLS, self._pool),
            **dict.fromkeys((*RESHAPES, "Identity", "Expand"), self._view),
            "SelfAttention": self._attention,
        }

    def steps(self) -> list[Step]:
        self._shared |= {tensor.step for tensor in self._tensors.values()}
        nodes = self._nodes_on_positions()
        # An operator that is never known says more than the first that is in an unknown place.
        for node in nodes:
            if node.op_type not in (*self._handlers, *PICKS, *OPERATORS):
                raise unknown(node)
        for node in nodes:
            for name in node.output if node.op_type in PICKS else node.output[:1]:
                self._tensors[name] = self._result(node, name)
                if self._readers[name] > 1:
                    self._shared.add(self._tensors[name].step)
        pending = [self._output(OUTPUTS[0], Kind.POLICY), self._output(OUTPUTS[1], Kind.VALUE)]
        needs: dict[Step, list[Step]] = {}
        while pending:
            if (step := pending.pop()) not in needs:
                needs[step] = [tensor.step for tensor in step.inputs]
                pending += needs[step]
        if any(step.kind == Kind.BOARD for step in needs):
            raise refusal("input1 going anywhere but into a convolution")
        return list(TopologicalSorter(needs).static_order())

    def _nodes_on_positions(self) -> list[NodeProto]:
        """The rest work on weights or shapes, and are looked at by the nodes that use them."""
        varying, nodes = set(INPUTS), []
        for node in self._graph.nodes:
            if node.op_type != "Shape" and varying.intersection(node.input):
                varying.update(filter(None, node.output))
                nodes.append(node)
        return nodes

    def _result(self, node: NodeProto, output: str) -> Tensor:
        if node.op_type in PICKS:
            return self._pick(node, output)
        if node.op_type not in self._handlers:
            raise unknown(node, "other than in self-attention")
        return self._handlers[node.op_type](node)

    def _output(self, name: str, kind: Kind) -> Step:
        size = LABELS if kind == Kind.POLICY else 1
        source = floats(self._tensors[name]) if name in self._tensors else None
        if source is None or source.step.rows * source.step.channels != size:
            raise UserError(f"{name} is not {size} numbers that depend on the position")
        bias = self._output_biases.get(name, 0.0)
        return Step(kind, source.step.rows, source.step.channels, source, bias=bias)

    def _input(self, node: NodeProto, index: int = 0) -> Tensor:
        if node.input[index] not in self._tensors or node.input[index] in self._output_biases:
            raise unknown(node, "of such inputs")
        return self._tensors[node.input[index]]

    def _is_open(self, tensor: Tensor, part: str) -> bool:
        return tensor.step not in self._shared and _can_take(tensor.step, part)

    def _open(self, tensor: Tensor, part: str) -> Step:
        """A step that gives `tensor` and can still take on `part`."""
        tensor = floats(tensor)
        if self._is_open(tensor, part):
            return tensor.step
        return Step(Kind.COPY, tensor.step.rows, tensor.step.channels, tensor)

    def _attach(self, tensor: Tensor, part: str, value: Tensor | NDArray[np.float32]) -> Tensor:
        step = self._open(tensor, part)
        setattr(step, part, value)
        return Tensor(step)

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
        step = self._open(tensor, "affine")
        step.scale, step.bias = step.scale * scale, step.bias * scale + bias
        return Tensor(step)

    def _convolution(self, node: NodeProto) -> Tensor:
        source, weights = self._input(node), weights_of(self._graph, node)
        outputs, inputs, *kernel = weights.values.shape
        plain = is_plain_convolution(self._graph, node, weights.values)
        if not plain or inputs != source.step.channels:
            raise unknown(node, f"of {kernel} with such padding, strides or groups")
        rows, bias = source.step.rows, self._bias(node, outputs)
        is_line = tuple(kernel) in LINES
        if source.step.kind == Kind.BOARD and not is_line:
            return Tensor(layers.stem(source, weights, bias))
        if kernel == [1, 1]:
            return Tensor(layers.dense(source, weights, rows, 1.0, bias))
        if is_line and rows == SQUARES:
            step = layers.dense(source, weights, 9, 1.0, bias)
            step.by_rank = kernel == [9, 1]
            return Tensor(step)
        if kernel != [3, 3] or rows != SQUARES or inputs > MAX_INT8_INPUTS:
            raise unknown(node, f"of {kernel} over {inputs} channels of this input")
        return Tensor(layers.convolution(source, weights, bias))

    def _dense(self, node: NodeProto) -> Tensor:
        source, weights = self._input(node), weights_of(self._graph, node)
        if not attribute(node, "transB", 0):
            weights = Weights(weights.real().T)
        size = source.step.channels * source.step.rows
        is_flat = self._shapes.get(node.input[0], ())[1:] == weights.values.shape[1:] == (size,)
        if not is_flat or attribute(node, "transA", 0):
            raise unknown(node, "other than on a flattened position")
        bias = self._bias(node, len(weights.values)) * attribute(node, "beta", 1.0)
        return Tensor(layers.dense(source, weights, 1, attribute(node, "alpha", 1.0), bias))

    def _pick(self, node: NodeProto, output: str) -> Tensor:
        """Some channels of a layer's result are a narrower layer."""
        source, shape = self._input(node), self._shapes.get(node.input[0], ())
        if only_moves(self._graph, node) and len(shape) > 1 and shape[1] == source.step.channels:
            places = np.arange(BATCH * math.prod(shape[1:])).reshape(BATCH, *shape[1:])
            kept = moved(self._graph, node, places, output, ())
            is_one_axis = node.op_type == "Slice" or attribute(node, "axis", 0) % len(shape) == 1
            if is_one_axis and kept.size and kept.shape[:1] + kept.shape[2:] == (BATCH, *shape[2:]):
                channels = (
                    kept[0].reshape(kept.shape[1], -1)[:, 0] // math.prod(shape[2:]) % shape[1]
                )
                step = layers.picked([(source, channels)])
                if step is not None and np.array_equal(kept, places[:, channels]):
                    return Tensor(step)
        raise unknown(node, "other than of a layer's channels")

    def _attention(self, node: NodeProto) -> Tensor:
        block = self._blocks[node.output[0]]
        parts = [(self._input(node, index), some) for index, some in enumerate(block.channels)]
        source = layers.picked(parts)
        if source is None or source.rows != SQUARES:
            raise unknown(node, "of anything but layers that have one input")
        channels = len(block.channels[0])
        step = Step(Kind.ATTENTION, SQUARES, channels, Tensor(source), attention=block.attention)
        return Tensor(step)

    def _norm(self, node: NodeProto) -> Tensor:
        source = self._input(node)
        gamma, beta, mean, variance = (self._constant(node, index) for index in range(1, 5))
        if len(gamma) != source.step.channels:
            raise unknown(node, "of a flattened board")
        scale = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        return self._affine(source, scale, beta - mean * scale)

    def _activate(self, node: NodeProto) -> Tensor:
        source = self._input(node)
        step = self._open(source, "activation")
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
        if a.step.rows == b.step.rows == 9 and first[2:] != second[2:]:
            raise unknown(node, "of files and ranks without a board")
        return (a, b) if a.step.rows >= b.step.rows else (b, a)

    def _add(self, node: NodeProto) -> Tensor:
        index = self._constant_operand(node)
        if index is not None:
            source, values = self._input(node, 1 - index), self._constant(node, index)
            if node.output[0] in OUTPUTS and values.shape[-1:] == (values.size,) == (LABELS,):
                self._output_biases[node.output[0]] = values.reshape(-1)
                return source
            shape = self._shapes.get(node.output[0], ())[1:]
            is_board = source.step.rows == SQUARES and shape == (source.step.channels, 9, 9)
            if is_board and math.prod(values.shape[-2:]) > 1 and math.prod(values.shape[:-3]) == 1:
                planes = np.broadcast_to(values, (1, *shape)).reshape(-1, SQUARES)
                return self._attach(source, "embedding", planes.T.astype(np.float32, order="C"))
            return self._affine(source, 1.0, self._per_channel(node, index, source))
        a, b = self._operands(node)
        if a.step.rows == b.step.rows:
            a, b = (a, b) if self._is_open(a, "skip") else (b, a)
            return self._attach(a, "skip", b)
        if b.step.rows == 1:
            return self._attach(a, "shift", floats(b))
        has_files = any(self._shapes[name][2:] == (9, 1) for name in node.input)
        return self._attach(a, "file_shift" if has_files else "rank_shift", floats(b))

    def _multiply(self, node: NodeProto) -> Tensor:
        index = self._constant_operand(node)
        if index is not None:
            source = self._input(node, 1 - index)
            return self._affine(source, self._per_channel(node, index, source), 0.0)
        a, b = self._operands(node)
        if b.step.rows == 1:
            return self._attach(a, "gate", floats(b))
        if a.step.rows != b.step.rows:
            raise unknown(node, "of a board and a line")
        a, b = (a, b) if self._is_open(a, "factor") else (b, a)
        return self._attach(a, "factor", floats(b))

    def _divide(self, node: NodeProto) -> Tensor:
        if self._constant_operand(node) != 1:
            raise unknown(node, "by anything but a constant")
        source = self._input(node)
        return self._affine(source, np.reciprocal(self._per_channel(node, 1, source)), 0.0)

    def _constant_operand(self, node: NodeProto) -> int | None:
        return next((i for i in (0, 1) if node.input[i] not in self._tensors), None)

    def _quantize(self, node: NodeProto) -> Tensor:
        source, (scale, zero) = floats(self._input(node)), pair_arguments(self._graph, node)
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
        source = floats(self._input(node))
        rows, channels = source.step.rows, source.step.channels
        if rows == 1:  # the same number on every square
            return self._affine(source, SQUARES, 0.0) if node.op_type == "BoardSum" else source
        if node.op_type == "BoardMax":
            return Tensor(Step(Kind.MAX, 1, channels, source))
        scale = 1 / SQUARES if node.op_type == "BoardMean" else 1.0
        return Tensor(Step(Kind.MEAN, 1, channels, source, scale=scale))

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
        if not shape or shape[1:] not in allowed or not keeps_size or rows == 9:
            raise unknown(node, f"to {shape}")
        return source
