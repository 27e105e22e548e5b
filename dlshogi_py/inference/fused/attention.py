"""Finds self-attention over the squares, by following each number from the boards to the products.

The graph must have been through `order_attention`. Whatever does not match is left as it is, and
is refused when fusion reaches it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from dlshogi_py.inference.fused.moves import PICKS, moved, only_moves
from dlshogi_py.inference.fused.steps import SQUARES, Attention
from dlshogi_py.onnx_model.attention import scaling, scores_of
from dlshogi_py.onnx_model.graph import Graph, attribute
from dlshogi_py.onnx_model.norms import rms_norm
from dlshogi_py.onnx_model.shapes import Shapes

BATCH = 2  # at which the graph is followed: the least that shows whether positions are mixed
# The operators that may be part of attention, beside those that fusion knows anywhere.
OPERATORS = ("Softmax", "Transpose", "Pow", "Sqrt", "Div", "Reciprocal", "Cast")
_Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Block:
    attention: Attention
    channels: list[_Indices]  # those that it takes from each input of its node: q, k, v, perhaps g


class _NoMatch(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _NoMatch


@dataclass(frozen=True)
class _View:
    """A tensor that holds numbers of `board`, each perhaps normalised and then scaled."""

    board: str
    places: _Indices  # in the flattened board
    factors: NDArray[np.float64]
    groups: _Indices  # numbers that were divided by one root mean square have the same group
    group_size: int = 1
    epsilon: float | None = None

    def rearranged(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> "_View":
        places, factors, groups = map(move, (self.places, self.factors, self.groups))
        return replace(self, places=places, factors=factors, groups=groups)


def join_attention(graph: Graph, shapes: Shapes) -> dict[str, Block]:
    """Each becomes one node, SelfAttention(q, k, v[, g]), from boards to a board."""
    blocks = {}
    for softmax in graph.of_type("Softmax"):
        try:
            boards, output, block = _Matcher(graph, shapes).match(softmax)
        except _NoMatch:
            continue
        blocks[output] = block
        last = graph.producer(output)
        assert last is not None
        graph.remove(last)
        graph.add("SelfAttention", boards, output)
    return blocks


def _indices(shape: tuple[int, ...]) -> _Indices:
    return np.arange(math.prod(shape)).reshape(shape)


class _Matcher:
    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        self._graph, self._shapes = graph, shapes

    def match(self, softmax: NodeProto) -> tuple[list[str], str, Block]:
        scores = scores_of(self._graph, softmax.input[0])
        mixing = self._graph.only_consumer(softmax.output[0])
        if scores is None or mixing is None or mixing.op_type != "MatMul":
            raise _NoMatch
        shape = self._shape(softmax.input[0])
        outer, axis = shape[:-2], attribute(softmax, "axis", -1)
        _require(outer and axis % len(shape) == len(shape) - 1)
        _require(mixing.input[0] == softmax.output[0] and (scores.scale == 1).all())
        q, k, v = map(self._view, (*scores.product.input, mixing.input[1]))
        k = k.rearranged(lambda x: x.swapaxes(-1, -2))
        _require(q.places.shape == k.places.shape == v.places.shape)
        _require(q.places.shape[:-1] == (*outer, SQUARES) and math.prod(outer) % BATCH == 0)
        _require(q.epsilon == k.epsilon)

        heads = math.prod(outer) // BATCH
        by_head = (BATCH, heads, SQUARES, -1)
        output, gate = self._result(mixing.output[0], _indices(v.places.shape), by_head)
        views = [q, k, v, *([gate] if gate else [])]
        _require(all(x.epsilon is None and (x.factors == 1).all() for x in views[2:]))
        channels = [self._channels(view, by_head) for view in views]
        weights = (q.factors * k.factors).reshape(by_head)
        _require((weights == weights[:1, :, :1]).all())
        bias = np.broadcast_to(scores.bias, shape).reshape(by_head)
        _require((bias == bias[0]).all())
        attention = Attention(
            heads,
            weights[0, :, 0].reshape(-1),
            np.ascontiguousarray(bias[0]) if bias.any() else None,
            q.epsilon,
            gated=gate is not None,
        )
        return [view.board for view in views], output, Block(attention, channels)

    def _shape(self, name: str) -> tuple[int, ...]:
        if (shape := self._shapes.shape(name)) is None:
            raise _NoMatch
        return shape

    def _is_board(self, name: str) -> bool:
        shape = self._shape(name)
        return shape[:1] + shape[2:] == (BATCH, 9, 9)

    def _view(self, name: str, *, sigmoid: bool = False) -> _View:
        """With `sigmoid`, the tensor must be the sigmoid of the view."""
        graph, shape = self._graph, self._shape(name)
        if self._is_board(name) and not sigmoid:
            return _View(name, _indices(shape), np.ones(shape), _indices(shape))
        if (node := graph.producer(name)) is None:
            raise _NoMatch
        if only_moves(graph, node):
            view = self._view(node.input[0], sigmoid=sigmoid)
            return view.rearranged(lambda x: moved(graph, node, x, name, shape))
        if sigmoid:
            _require(node.op_type == "Sigmoid")
            return self._view(node.input[0])
        if scaled := scaling(graph, node):
            view = self._view(scaled[0])
            _require(view.places.shape == shape)
            return replace(view, factors=view.factors * scaled[1])
        if (norm := rms_norm(graph, node)) is None:
            raise _NoMatch
        view, mean = self._view(norm.source), norm.nodes[1]
        _require(view.epsilon is None and (view.factors == 1).all())
        _require(attribute(mean, "keepdims", 1) and view.places.shape == shape)
        means = _indices(self._shape(mean.output[0]))
        groups, size = np.broadcast_to(means, shape), math.prod(shape) // means.size
        return replace(view, groups=groups, group_size=size, epsilon=norm.epsilon)

    def _channels(self, view: _View, by_head: tuple[int, ...]) -> _Indices:
        """Which channels of its board the heads have. Positions and squares must be in order."""
        places, board = view.places.reshape(by_head), self._shape(view.board)
        channels = places[0, :, 0] // SQUARES
        _require(channels.max() < board[1])
        expected = _indices(board).reshape(BATCH, -1, SQUARES)[:, channels].swapaxes(-1, -2)
        _require(np.array_equal(places, expected))
        if view.epsilon is not None:  # each head of each square must be a whole group of its own
            groups = view.groups.reshape(-1, places.shape[-1])
            _require((groups == groups[:, :1]).all() and view.group_size == places.shape[-1])
        return np.asarray(channels.reshape(-1))

    def _result(
        self, name: str, places: _Indices, by_head: tuple[int, ...]
    ) -> tuple[str, _View | None]:
        """The board that the product `name` becomes, and the gate that multiplies it on the way."""
        graph = self._graph
        board = places.reshape(by_head).swapaxes(-1, -2).reshape(BATCH, -1, 9, 9)
        gate, found = None, None
        while (node := graph.only_consumer(name)) is not None:
            output = node.output[0]
            if node.op_type == "Mul" and gate is None and len(set(node.input)) == 2:
                try:
                    gate = self._view(next(x for x in node.input if x != name), sigmoid=True)
                    _require(gate.places.shape == places.shape)
                except _NoMatch:
                    break
                gate = gate.rearranged(partial(np.take, indices=places.argsort(axis=None)))
            elif only_moves(graph, node) and node.op_type not in PICKS and node.input[0] == name:
                places = moved(graph, node, places, output, self._shape(output))
            else:
                break
            name = output
            if np.array_equal(places, board):
                found = name, gate
        if found is None:
            raise _NoMatch
        return found
