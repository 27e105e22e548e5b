"""Reads a norm that is written as separate operators: x / sqrt(mean(x * x) + epsilon)."""

from dataclasses import dataclass

from onnx import NodeProto

from dlshogi_py.onnx_model.graph import Graph


@dataclass(frozen=True)
class MeanSquare:
    """mean(source * source) + epsilon"""

    source: str
    epsilon: float
    nodes: tuple[NodeProto, NodeProto, NodeProto]  # the square, the mean and the sum


def is_power(graph: Graph, node: NodeProto, exponent: float) -> bool:
    values = graph.constants.get(node.input[1]) if node.op_type == "Pow" else None
    return values is not None and values.size == 1 and values.item() == exponent


def mean_square(graph: Graph, name: str) -> MeanSquare | None:
    add = graph.produced_by(name, "Add")
    operands = None if add is None else graph.constant_operand(add)
    if add is None or operands is None or operands[1].size != 1:
        return None
    mean = graph.produced_by(operands[0], "ReduceMean")
    square = None if mean is None else graph.producer(mean.input[0])
    if mean is None or square is None:
        return None
    if is_power(graph, square, 2) or (square.op_type == "Mul" and len(set(square.input)) == 1):
        return MeanSquare(square.input[0], operands[1].item(), (square, mean, add))
    return None


def rms_norm(graph: Graph, node: NodeProto) -> MeanSquare | None:
    """If the node gives a tensor divided by the root of its own mean square."""
    if node.op_type == "Div":
        pairs = [(node.input[0], _under_root(graph, node.input[1]))]
    elif node.op_type == "Mul":
        pairs = [(x, _under_inverse_root(graph, y)) for x, y in (node.input[:], node.input[::-1])]
    else:
        return None
    found = ((x, mean_square(graph, name)) for x, name in pairs if name)
    return next((square for x, square in found if square and square.source == x), None)


def _under_root(graph: Graph, name: str) -> str | None:
    node = graph.producer(name)
    if node is not None and (node.op_type == "Sqrt" or is_power(graph, node, 0.5)):
        return str(node.input[0])
    return None


def _under_inverse_root(graph: Graph, name: str) -> str | None:
    if (node := graph.producer(name)) is None:
        return None
    if is_power(graph, node, -0.5):
        return str(node.input[0])
    one = graph.constants.get(node.input[0]) if node.op_type == "Div" else None
    if node.op_type == "Reciprocal" or (one is not None and one.size == 1 and one.item() == 1):
        return _under_root(graph, node.input[-1])
    return None
