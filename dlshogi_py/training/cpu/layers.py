"""A trunk layer on our kernels: convolution, batch norm, skip and activation, with gradients."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dlshogi_py.network.arithmetic import Arithmetic, merged_stem
from dlshogi_py.network.names import Shape
from dlshogi_py.training.cpu import kernels

Floats = NDArray[np.float32]
Result = TypeVar("Result")
_BLOCK = 16
# Each precision's builds of the products. Both are listed with the quickest first.
PRODUCTS = {
    "bf16": ("bf16",),
    "int16": ("int16_avx512_vnni", "int16_avx512", "int16_avx2"),
    "fp32": ("fp32",),
}


def precisions(shape: Shape) -> dict[str, str]:
    """Those that the kernels have for this shape on this processor, each with its best build."""
    return {
        precision: found[0]
        for precision, builds in PRODUCTS.items()
        if (found := [build for build in builds if kernels.suits(build, shape.channels)])
    }


def why_not(shape: Shape, precision: str) -> str:
    """For a precision that `precisions` does not have."""
    builds = PRODUCTS.get("fp32" if precision == "auto" else precision, ())
    for multiple in (_BLOCK, 2 * _BLOCK):
        if any(kernels.suits(build, multiple) for build in builds):
            return f"{shape.channels} channels are no multiple of {multiple}"
    return f"ours have no {precision} on this processor"


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "kernels")


def _shared(count: int, work: Callable[[slice], Result]) -> list[Result]:
    """Each thread takes a fixed share of the positions, so that sums repeat exactly."""
    threads = min(torch.get_num_threads(), -(-count // 8))
    own, *others = (slice(count * i // threads, count * (i + 1) // threads) for i in range(threads))
    pending = [_pool(torch.get_num_threads() - 1).submit(work, rows) for rows in others]
    return [work(own), *(future.result() for future in pending)]


def _rows(tensor: Tensor) -> Floats:
    """[n, channels, 9, 9] as [n, 81, channels], with no copy if channels are last."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous().flatten(1, 2).numpy()


def _boards(count: int, channels: int) -> Tensor:
    return torch.empty((count, channels, 9, 9), memory_format=torch.channels_last)


def _copied(parameter: Tensor) -> Floats:
    """FSDP could not free a parameter that NumPy had seen."""
    return parameter.detach().clone(memory_format=torch.contiguous_format).numpy()


def _points(weight: Tensor, *, reverse: bool) -> Floats:
    points: Floats = torch.empty(25 * weight.numel() // 9).numpy()  # torch's memory is aligned
    kernels.spread_weights(_copied(weight.flatten(2)), reverse, points)
    return points


class _Layer(torch.autograd.Function):
    """activation(norm(convolution of x + shift) + skip), where `shift` is [n, channels, 1, 1]."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        gamma: Tensor,
        beta: Tensor,
        shift: Tensor | None,
        skip: Tensor | None,
        norm: nn.BatchNorm2d,
        swish: bool,
        products: str,
    ) -> Tensor:
        count, channels = len(x), len(weight)
        y, out = _boards(count, channels), _boards(count, channels)
        xs, ys, outs, points = _rows(x), _rows(y), _rows(out), _points(weight, reverse=False)
        skips = None if skip is None else _rows(skip)
        shifts = None if shift is None else _rows(shift)

        def convolve(rows: slice) -> NDArray[np.float64]:
            kernels.convolve(xs[rows], points, ys[rows], products)
            if shifts is not None:
                ys[rows] += shifts[rows]
            kernels.add_moments(ys[rows], sums := np.zeros((2, channels)))
            return sums

        with np.errstate(all="ignore"):  # a run that diverges is stopped by its loss
            mean, square = np.sum(_shared(count, convolve), axis=0) / (81 * count)
            variance = np.maximum(square - mean**2, 0)
            inverse = 1 / np.sqrt(variance + norm.eps)
            scale = _copied(gamma) * inverse
            terms = np.array([scale, _copied(beta) - mean * scale], np.float32)
            _track(norm, mean, variance * (81 * count) / (81 * count - 1))
        _shared(
            count,
            lambda r: kernels.activate(
                ys[r], terms, None if skips is None else skips[r], swish, outs[r]
            ),
        )
        ctx.save_for_backward(x, weight, y, skip)
        ctx.constants = terms, mean, inverse, swish, products
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y, skip = ctx.saved_tensors
        terms, mean, inverse, swish, products = ctx.constants
        count, channels = len(x), len(weight)
        dz = _boards(count, channels)
        dy = dz if skip is None else _boards(count, channels)
        dx = _boards(count, x.shape[1]) if ctx.needs_input_grad[0] else None
        xs, ys, douts, dzs, dys = map(_rows, (x, y, gradients[0], dz, dy))
        skips = None if skip is None else _rows(skip)
        back = None if dx is None else (_points(weight, reverse=True), _rows(dx))

        def deactivate(rows: slice) -> NDArray[np.float64]:
            sums, own = np.zeros((2, channels)), None if skips is None else skips[rows]
            kernels.deactivate(ys[rows], terms, own, swish, douts[rows], dzs[rows], sums)
            return sums

        def convolve(rows: slice) -> Floats:
            kernels.mix(dzs[rows], ys[rows], factors, dys[rows])
            if back is not None:
                kernels.convolve(dys[rows], back[0], back[1][rows], products)
            points: Floats = torch.empty(25 * weight.numel() // 9).numpy()
            points.fill(0)
            kernels.add_weight_gradient(xs[rows], dys[rows], points, products)
            kernels.gather_weights(points, taps := np.empty((channels, x.shape[1], 9), np.float32))
            return taps

        with np.errstate(all="ignore"):
            dbeta, with_y = np.sum(_shared(count, deactivate), axis=0)
            dgamma = (with_y - mean * dbeta) * inverse
            slope = -terms[0] * inverse * dgamma / (81 * count)
            offset = -terms[0] * dbeta / (81 * count) - slope * mean
            factors = np.array([terms[0], slope, offset], np.float32)
            dweight = np.sum(_shared(count, convolve), axis=0)
        return (
            dx,
            torch.from_numpy(dweight).view_as(weight),
            torch.from_numpy(dgamma).float(),
            torch.from_numpy(dbeta).float(),
            dy.sum((2, 3), keepdim=True) if ctx.needs_input_grad[4] else None,
            None if skip is None else dz,
            None,
            None,
            None,
        )


def _track(norm: nn.BatchNorm2d, mean: NDArray[np.float64], variance: NDArray[np.float64]) -> None:
    tracked = norm.get_buffer("num_batches_tracked").add_(1)
    share = 1 / int(tracked) if norm.momentum is None else norm.momentum
    for name, value in (("running_mean", mean), ("running_var", variance)):
        norm.get_buffer(name).lerp_(torch.from_numpy(value).float(), share)


class KernelArithmetic(Arithmetic):
    """For FP32 tensors, while the norms use their batch's statistics."""

    def __init__(self, products: str = "fp32") -> None:
        """With other `products` than FP32, the convolutions round what they multiply."""
        self._products = products

    def _apply(
        self,
        x: Tensor,
        weight: Tensor,
        norm: nn.BatchNorm2d,
        activation: nn.Module,
        shift: Tensor | None,
        skip: Tensor | None,
    ) -> Tensor:
        how = norm, isinstance(activation, nn.SiLU), self._products
        out: Tensor = _Layer.apply(x, weight, norm.weight, norm.bias, shift, skip, *how)  # type: ignore[no-untyped-call]
        return out

    def stem(
        self,
        inputs: tuple[Tensor, Tensor],
        convs: tuple[nn.Conv2d, nn.Conv2d, nn.Conv2d],
        norm: nn.BatchNorm2d,
        activation: nn.Module,
    ) -> Tensor:
        spare = -inputs[0].shape[1] % _BLOCK
        board = functional.pad(inputs[0].permute(0, 2, 3, 1), (0, spare)).permute(0, 3, 1, 2)
        weight = functional.pad(merged_stem(*convs[:2]), (0, 0, 0, 0, 0, spare))
        return self._apply(board, weight, norm, activation, convs[2](inputs[1][:, :, :1, :1]), None)

    def layer(
        self,
        x: Tensor,
        conv: nn.Conv2d,
        norm: nn.BatchNorm2d,
        activation: nn.Module,
        skip: Tensor | None = None,
    ) -> Tensor:
        return self._apply(x, conv.weight, norm, activation, None, skip)
