"""The steps from an FP32 graph to an INT8 one, and the error of the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.calibration.equalize import equalize
from dlshogi_py.calibration.ranges import choose_range, observe
from dlshogi_py.calibration.rounding import fit_layers
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.onnx_model.graph import INPUTS, Graph
from dlshogi_py.onnx_model.measure import Errors, check_win_rates, legal_labels, measure_errors
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.qdq import LEVELS, Layer, find_layers, insert_qdq
from dlshogi_py.onnx_model.record import Form
from dlshogi_py.onnx_model.reference import Reference
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.onnx_model.zero_points import spread_levels, takes_a_shift, with_shifts
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

# Ranges use every position. These steps need fewer, and fitting holds a tensor for all of its own.
_WIDTH_POSITIONS, _FITTING_POSITIONS, _TEST_POSITIONS = 384, 768, 1024
_LARGE = 500_000_000  # multiply-adds a position, from which the first two take half as many


class Quantizer:
    """A quarter of the positions, or 1024 if that is fewer, is kept apart to measure errors."""

    def __init__(
        self,
        model: Model,
        hcps: NDArray[np.uint8],
        method: str,
        *,
        equalized: bool = True,
        threads: int = 0,
        form: Form = "accurate",
    ) -> None:
        self._threads, self._form = threads, form
        plain = simplify(model.proto)
        self.all_layers = find_layers(plain)
        self.layers = layers = [x for x in self.all_layers if x.obstacle is None]  # may be INT8
        if not layers:
            raise UserError(f"{model.path} has no layer that can run in INT8")
        packed = pack_positions(hcps, hand_planes=model.hand_planes)
        apart = min(max(1, len(hcps) // 4), _TEST_POSITIONS)
        self._apart, self._legal = packed[:apart], legal_labels(hcps[:apart])
        self._expected = Reference(plain, threads=threads, optimize=True).run(self._apart)
        check_win_rates(self._expected)
        used = packed[apart:] if len(packed) > 1 else packed
        fewer = 2 if sum(layer.products for layer in layers) >= _LARGE else 1
        self._fitting = used[: _FITTING_POSITIONS // fewer]
        sources = list(dict.fromkeys(x.source for x in layers if x.source not in INPUTS))

        watch = partial(observe, names=sources, threads=threads)
        if equalized:
            task = partial(progress, "measuring channels")
            seen = watch(plain, packed=used[: _WIDTH_POSITIONS // fewer], progress=task)
            widths = {name: seen[name].widths for name in sources}
            plain = equalize(plain, widths, through_swish=form == "accurate")
        task = partial(progress, "measuring ranges")
        seen = watch(plain, packed=used, progress=task)
        self._ranges = {name: choose_range(seen[name].histogram, method) for name in sources}
        self._least = {name: max(seen[name].least, -self._ranges[name]) for name in sources}
        self._plain, graph = plain, Graph(plain)
        for layer in layers:
            node = graph.producer(layer.name)
            if layer.source in sources and node is not None and not takes_a_shift(graph, node):
                # Such a range has a zero point of 0, so it needs no shift.
                self._least[layer.source] = -self._ranges[layer.source] * (LEVELS + 1) / LEVELS

    def _paired(self, layers: Sequence[Layer]) -> onnx.ModelProto:
        """With zero points, since a shift's corrections need the final weights."""
        model = insert_qdq(self._plain, layers, self._ranges)
        if self._form == "symmetric":
            return model
        sources = [layer.source for layer in layers if layer.source in self._ranges]
        return spread_levels(model, {x: (self._least[x], self._ranges[x]) for x in sources})

    def rough(self, layers: Sequence[Layer]) -> onnx.ModelProto:
        """With each weight rounded to its nearest level."""
        return with_shifts(self._paired(layers))

    def fitted(self, layers: Sequence[Layer]) -> onnx.ModelProto:
        task = partial(progress, f"fitting {len(layers)} layers")
        paired = self._paired(layers)
        return with_shifts(
            fit_layers(paired, self._plain, layers, self._fitting, task, self._threads)
        )

    def errors(self, model: onnx.ModelProto, positions: int | None = None) -> Errors:
        """On the first `positions` of those kept apart."""
        some = slice(positions)
        outputs = Reference(model, threads=self._threads, optimize=True).run(self._apart[some])
        expected = self._expected[0][some], self._expected[1][some]
        return measure_errors(expected, outputs, self._legal[some])


@dataclass(frozen=True)
class ErrorBudget:
    """A limit of 0 is no limit."""

    policy_kl: float
    value_error_p99: float

    def used(self, errors: Errors) -> float:
        """The share of the budget that `errors` take. It adds up over layers, as variances do."""
        return max(
            errors.policy_kl / self.policy_kl if self.policy_kl else 0,
            (errors.value_error_p99 / self.value_error_p99) ** 2 if self.value_error_p99 else 0,
        )


def layers_within(
    layers: Sequence[Layer],
    used: float,
    alone: Callable[[Layer], float],
    together: Callable[[Sequence[Layer]], float],
) -> list[Layer]:
    """Mixed precision: the most layers that fit, dropping first those that hurt most alone.

    `used`, which is over 1, is the share of the budget that all of them take. The functions give
    the share of one, roughly, and of several. `together` is slow, and is last called on the result.
    """
    costs = {layer: alone(layer) for layer in layers}
    kept = sorted(layers, key=costs.__getitem__)
    while used > 1:
        # The layers' own shares add up to about their share together, times a factor that the
        # last measurement gives. So one try is usually enough.
        allowed = sum(map(costs.__getitem__, kept)) / used
        kept.pop()
        while len(kept) > 1 and sum(map(costs.__getitem__, kept)) > allowed:
            kept.pop()
        if not kept:
            raise UserError("even one INT8 layer exceeds the error budget; raise it, or use fp16")
        used = together([layer for layer in layers if layer in kept])
    return [layer for layer in layers if layer in kept]
