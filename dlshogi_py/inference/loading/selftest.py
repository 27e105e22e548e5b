"""Compares an evaluator, on every slot and batch size, with the reference's cached answers."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py import bundled
from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.calibration.sets import draw_positions
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.inference.description import Way
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.forms import mixed_precision_note
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.graph import Graph
from dlshogi_py.onnx_model.measure import (
    Errors,
    Outputs,
    check_win_rates,
    legal_labels,
    measure_errors,
)
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.record import form_and_errors
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.onnx_model.zero_points import with_zero_points
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import LABELS
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify

# The logits may be off by a share of how much they differ between positions, which is what a fault
# disturbs, plus a share of their size, which is what floats lose. The last is for the win rate.
# FP32's leave room for TF32.
_TOLERANCES = {
    "fp32": (0.02, 0.002, 0.005),
    "fp16": (0.03, 0.004, 0.01),
    "int8": (0.03, 0.004, 0.01),
}
# One value rounded the other way changes the rounding of many after it. So sound INT8 kernels may
# stray from the exact graph up to sqrt(2) times as far as that does from FP32, however far.
_ROUNDING_ERRORS = 1.5
_SMALLEST_LOGIT_ERROR = 1e-4


@dataclass(frozen=True)
class Expected:
    floats: Outputs  # the FP32 network's answers
    integers: Outputs | None = None  # those of the INT8 graph that runs, computed exactly


def probe_positions(hand_planes: int) -> NDArray[np.uint8]:
    """From opening to ending, for both sides, with promoted pieces and pieces in hand."""
    games = (game_of(Board(sfen)) for sfen in bundled.BENCH.read_text("ascii").splitlines())
    return np.array([np.frombuffer(game.packed_features(hand_planes), np.uint8) for game in games])


def _expected_of(source: Model, running: Model, request: Request) -> Expected:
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


def _measured_errors(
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


def tested(evaluator: Evaluator, expect: Callable[[], Expected]) -> Evaluator:
    """Returns `evaluator` if it passes, and closes it if not."""
    try:
        answers = _answers_of(evaluator)
        try:
            expected = expect()
        except UserError as error:  # no fault of the back end, which has just run the model
            notify(f"{evaluator.info.backend} runs with no self-test: {error}")
        else:
            check_win_rates(expected.floats)
            evaluator.self_test = _judge(evaluator, answers, expected)
    except BaseException:
        evaluator.close()
        raise
    return evaluator


def load_tested(way: Way, source: Model, request: Request) -> Evaluator:
    """`source` is the file as loaded. The result's `info` has the errors of what really runs."""
    evaluator = way.open(way.model, request)
    running = evaluator.rewritten or way.model
    tested(evaluator, lambda: _expected_of(source, running, request))
    if evaluator.info.form:  # one of the back end's own, which no record describes
        errors = _measured_errors(evaluator, source, running, request)
        evaluator.info = replace(evaluator.info, errors=errors)
    elif evaluator.info.precision == "int8":
        form, recorded = form_and_errors(running.proto)
        evaluator.info = replace(evaluator.info, form=form, errors=recorded)
    if running.is_int8 and not source.is_int8:
        evaluator.precision_note = mixed_precision_note(running)
    return evaluator


def _answers_of(evaluator: Evaluator) -> dict[int, list[Outputs]]:
    """For each size of batch, sets of answers to the probe positions.

    Each padded size has kernels and a graph of its own, so each is run, on every slot and in
    every row. Slots get the positions in different orders, so that a mix-up shows.
    """
    packed = probe_positions(evaluator.hand_planes)
    probes, slots = len(packed), [slot for lane in evaluator.lanes for slot in lane]
    answers: dict[int, list[Outputs]] = {}
    for size in evaluator.padded_sizes or [min(evaluator.batch_size, probes)]:
        total = size * math.ceil(probes / size)
        orders = [(np.arange(total) + shift) % probes for shift in range(len(slots))]
        results = [Slot.allocate(total) for _ in slots]
        for start in range(0, total, size):
            rows = slice(start, start + size)
            for slot, order in zip(slots, orders, strict=True):
                slot.packed[:size] = packed[order[rows]]
                evaluator.submit(slot, size)
            for slot, result in zip(slots, results, strict=True):
                evaluator.wait(slot)
                result.policy[rows], result.value[rows] = slot.policy[:size], slot.value[:size]
        answers[size] = []
        for order, result in zip(orders, results, strict=True):
            # Any run of `probes` rows holds each position once. The last may overlap another.
            for start in {*range(0, total - probes, probes), total - probes}:
                in_order = start + np.argsort(order[start : start + probes])
                answers[size].append((result.policy[in_order], result.value[in_order]))
    return answers


def _size(values: NDArray[np.floating]) -> float:
    """The root mean square of the row where it is largest."""
    return float(np.sqrt(np.square(values, dtype=np.float64).mean(axis=1).max()))


def _errors(first: Outputs, second: Outputs) -> NDArray[np.float64]:
    # The median, because a steep value head can turn a small error into a large one anywhere.
    return np.array([_size(first[0] - second[0]), np.median(np.abs(first[1] - second[1]))])


def _is_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(values).all() for values in outputs)


def _judge(evaluator: Evaluator, answers: dict[int, list[Outputs]], expected: Expected) -> float:
    """Raise if an answer is wrong. Returns the largest error, as a share of its tolerance."""
    info = evaluator.info
    target = expected.integers or expected.floats
    if not _is_finite(target):
        raise UserError(f"{info.model} gives NaN or infinity for ordinary positions")
    failure = f"{info.backend} fails its self-test in {info.precision} on {info.device}"
    remedy = "try another Precision or Backend; `dlshogi-py doctor` tests each"
    if not all(_is_finite(answer) for sets in answers.values() for answer in sets):
        raise UserError(f"{failure}: it gives NaN or infinity; {remedy}")

    of_spread, of_size, win_rate = _TOLERANCES["int8" if expected.integers else info.precision]
    logits = of_spread * _size(target[0] - target[0].mean(axis=0)) + of_size * _size(target[0])
    allowed = np.array([logits + _SMALLEST_LOGIT_ERROR, win_rate])
    if expected.integers and _is_finite(expected.floats):
        allowed += _ROUNDING_ERRORS * _errors(expected.integers, expected.floats)
    worst = 0.0
    for size, sets in answers.items():
        errors = np.max([_errors(answer, target) for answer in sets], axis=0)
        for name, error, limit in zip(("logits", "win rates"), errors, allowed, strict=True):
            if error > limit:
                raise UserError(
                    f"{failure}: in a batch of {size} its {name} are {error:.3g} from the "
                    f"reference's, where {limit:.3g} is allowed; {remedy}"
                )
        worst = max(worst, float((errors / allowed).max()))
    return worst
