"""What a sound back end answers, and how far an INT8 one is from that: found once, and cached."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py import bundled
from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import Errors, Outputs, legal_labels, measure_errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.onnx_model.zero_points import with_zero_points
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import LABELS
from dlshogi_py.util.cache import Entry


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
        return Entry("outputs", key).fetch(make, load)

    floats = outputs(f"floats of {source.sha256}", lambda: _in_floats(source))
    if not running.is_int8:
        return Expected(floats)
    return Expected(floats, outputs(_content(running), lambda: running.proto))


def measured_errors(
    evaluator: Evaluator, source: Model, running: Model, request: Request
) -> Errors:
    """Of what `evaluator` really computes, on the positions that a first load keeps apart."""

    def make() -> bytes:
        usual = CalibrationSettings()
        hcps = draw_positions([bundled.POSITIONS], usual.positions, usual.seed)
        hcps = hcps[: len(hcps) // 4]
        packed = pack_positions(hcps, hand_planes=source.hand_planes)
        exact = Reference(_in_floats(source), threads=request.cores, optimize=True).run(packed)
        return msgspec.json.encode(measure_errors(exact, evaluator.run(packed), legal_labels(hcps)))

    key = {"graph": _content(running), "on": [evaluator.info.backend, evaluator.info.device]}
    return Entry("errors", key).fetch(make, msgspec.json.Decoder(Errors).decode)


def _content(model: Model) -> str:
    """A calibrated form carries its source's hash, so it is known by its own content."""
    return hashlib.sha256(model.proto.SerializeToString()).hexdigest()


def _in_floats(source: Model) -> onnx.ModelProto:
    """For an INT8 file, the same graph with its Q/DQ pairs bypassed stands in for its source."""
    if not source.is_int8:
        return source.proto
    graph = Graph(with_zero_points(source.proto))
    for dequantize in graph.of_type("DequantizeLinear"):
        quantize = graph.produced_by(dequantize.input[0], "QuantizeLinear")
        if quantize is not None:
            graph.remove(dequantize)
            graph.add("Identity", [quantize.input[0]], dequantize.output[0])
    return graph.to_model()
