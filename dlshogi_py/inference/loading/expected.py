"""What a sound back end answers for the self-test's positions, computed once and cached."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py import bundled
from dlshogi_py.inference.disk_cache import Entry
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import Outputs
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import LABELS


@dataclass(frozen=True)
class Expected:
    floats: Outputs  # the FP32 network's answers
    integers: Outputs | None = None  # those of the INT8 graph that runs, computed exactly


def probe_positions(hand_planes: int) -> NDArray[np.uint8]:
    """From opening to ending, for both sides, with promoted pieces and pieces in hand."""
    games = (game_of(Board(sfen)) for sfen in bundled.BENCH.read_text("ascii").splitlines())
    return np.array([np.frombuffer(game.packed_features(hand_planes), np.uint8) for game in games])


def expected_of(source: Model, running: Model, request: Request) -> Expected:
    """`source` is the file as loaded, and `running` the graph that the back end was given."""
    packed = probe_positions(source.hand_planes)

    def outputs(name: str, graph: Callable[[], onnx.ModelProto]) -> Outputs:
        def make() -> bytes:
            answers = Reference(graph(), threads=request.cores).run(packed)
            return np.column_stack(answers).astype(np.float32).tobytes()

        def load(content: bytes) -> Outputs:
            table = np.frombuffer(content, np.float32).reshape(len(packed), LABELS + 1)
            return table[:, :LABELS], table[:, LABELS]

        key = {"graph": name, "positions": hashlib.sha256(packed.tobytes()).hexdigest()}
        return Entry("outputs", key, request.notify).fetch(make, load)

    floats = outputs(
        f"floats of {source.sha256}",
        lambda: _without_rounding(source.proto) if source.is_int8 else source.proto,
    )
    if not running.is_int8:
        return Expected(floats)
    # A calibrated form carries its source's hash, so it is known by its own content.
    content = hashlib.sha256(running.proto.SerializeToString()).hexdigest()
    return Expected(floats, outputs(content, lambda: running.proto))


def _without_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """An INT8 file with its Q/DQ pairs bypassed, which stands in for its FP32 source."""
    graph = Graph(model)
    for dequantize in graph.of_type("DequantizeLinear"):
        quantize = graph.produced_by(dequantize.input[0], "QuantizeLinear")
        if quantize is not None:
            graph.remove(dequantize)
            graph.add("Identity", [quantize.input[0]], dequantize.output[0])
    return graph.to_model()
