"""Quantisation-aware training: the arithmetic of the INT8 file, with gradients."""

from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from dlshogi_py.network.arithmetic import Arithmetic, merged_stem
from dlshogi_py.network.checkpoint import Checkpoint
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.onnx_model.graph import INPUTS
from dlshogi_py.onnx_model.qdq import LEVELS, MIN_SCALE, find_layers, insert_qdq, lint
from dlshogi_py.onnx_model.record import FORMAT_VERSION, store_record
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.onnx_model.zero_points import spread_levels, step_and_zero_point, with_shifts

_OUTLIERS = 1e-5  # as `calibrate` leaves outside a range by default
_LEAST = {"relu": 0.0, "swish": -0.2785}  # that each activation gives


def _rounded(x: Tensor, step: Tensor | float, zero_point: int = 0) -> Tensor:
    """The gradient passes straight through the rounding, but not through the clipping."""
    levels = (x / step).clamp(-LEVELS - 1 - zero_point, LEVELS - zero_point)
    return (levels + (levels.round() - levels).detach()) * step


def _folded(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None and norm.running_mean is not None
    factor = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return factor[:, None, None, None], norm.bias - norm.running_mean * factor


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    step = (weight.detach().abs().amax((1, 2, 3), keepdim=True) / LEVELS).clamp(min=MIN_SCALE)
    return functional.conv2d(x, _rounded(weight, step), bias, padding=1)


def _block_convolutions(network: PolicyValueNetwork) -> list[nn.Module]:
    return [block.get_submodule(name) for block in network.blocks for name in ("conv1", "conv2")]


class QuantizedArithmetic(Arithmetic):
    """Batch norms are folded into the weights, so their statistics stay as they are."""

    def __init__(
        self, network: PolicyValueNetwork, ranges: Sequence[float], symmetric: bool = False
    ) -> None:
        least = _LEAST[network.shape.activation]
        levels = (
            (max(top / LEVELS, MIN_SCALE), 0) if symmetric else step_and_zero_point((least, top))
            for top in ranges
        )
        self._levels = dict(zip(_block_convolutions(network), levels, strict=True))
        self._rounds_skips = symmetric

    def enter(self, x: Tensor, conv: nn.Conv2d) -> Tensor:
        return _rounded(x, *self._levels[conv]) if self._rounds_skips else x

    def stem(
        self,
        inputs: tuple[Tensor, Tensor],
        convs: tuple[nn.Conv2d, nn.Conv2d, nn.Conv2d],
        norm: nn.BatchNorm2d,
        activation: nn.Module,
    ) -> Tensor:
        factor, bias = _folded(norm)
        board = _convolve(inputs[0], merged_stem(*convs[:2]) * factor, bias)
        out: Tensor = activation(board + functional.conv2d(inputs[1], convs[2].weight * factor))
        return out

    def layer(
        self,
        x: Tensor,
        conv: nn.Conv2d,
        norm: nn.BatchNorm2d,
        activation: nn.Module,
        skip: Tensor | None = None,
    ) -> Tensor:
        factor, bias = _folded(norm)
        x = x if self._rounds_skips else _rounded(x, *self._levels[conv])
        summed = _convolve(x, conv.weight * factor, bias)
        out: Tensor = activation(summed if skip is None else summed + skip)
        return out


def measure_ranges(network: PolicyValueNetwork, inputs: tuple[Tensor, Tensor]) -> tuple[float, ...]:
    ranges = []

    class Watching(Arithmetic):
        def enter(self, x: Tensor, conv: nn.Conv2d) -> Tensor:
            sizes = x.abs().flatten()
            outliers = int(_OUTLIERS * sizes.count_nonzero())
            ranges.append(max(float(sizes.topk(outliers + 1).values[-1]), MIN_SCALE))
            return x

    before, network.arithmetic = network.arithmetic, Watching()
    with torch.no_grad():
        network.eval()(*inputs)
    network.arithmetic = before
    return tuple(ranges)


def with_qdq(model: onnx.ModelProto, trained: Checkpoint) -> onnx.ModelProto:
    """The exported network with the pairs that training simulated."""
    plain = simplify(model)
    layers = [layer for layer in find_layers(plain) if layer.obstacle is None]
    sources = [layer.source for layer in layers if layer.source not in INPUTS]
    ranges = dict(zip(sources, trained.ranges, strict=True))
    quantized = insert_qdq(plain, layers, ranges)
    if not trained.symmetric:
        least = _LEAST[trained.network.shape.activation]
        quantized = with_shifts(spread_levels(quantized, {x: (least, ranges[x]) for x in ranges}))
    lint(quantized)
    form = "symmetric" if trained.symmetric else "accurate"
    store_record(quantized, {"format_version": FORMAT_VERSION, "form": form})
    return quantized
