"""Our layers against torch's own, in double precision."""

import copy

import numpy as np
import pytest
import torch
from support.networks import tiny_network

from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.training.cpu import kernels
from dlshogi_py.training.cpu.layers import PRODUCTS, KernelArithmetic

pytestmark = pytest.mark.skipif("avx2" not in CAPABILITIES, reason="the kernels need AVX2")


def builds(*precisions):
    return [
        pytest.param(x, marks=pytest.mark.skipif(not kernels.suits(x, 32), reason=f"no {x} here"))
        for precision in precisions
        for x in PRODUCTS[precision]
    ]


def products_by(build, x, dy, taps):
    """The convolution of `x`, and the gradient of `taps` for `dy`."""
    points = np.empty(25 * taps.size // 9, np.float32)
    kernels.spread_weights(taps, False, points)
    y, gradient, sums = np.full_like(dy, np.nan), np.empty_like(taps), np.zeros_like(points)
    kernels.convolve(x, points, y, build)
    for _ in range(2):  # it must add to what is there
        kernels.add_weight_gradient(x, dy, sums, build)
    kernels.gather_weights(sums, gradient)
    return y, gradient / 2


def exact_products(x, dy, taps):
    x, dy = (torch.from_numpy(b).double().unflatten(1, (9, 9)).permute(0, 3, 1, 2) for b in (x, dy))
    weight = torch.from_numpy(taps).double().unflatten(2, (3, 3)).requires_grad_()
    y = torch.nn.functional.conv2d(x, weight, padding=1)
    y.backward(dy)
    return y.detach().permute(0, 2, 3, 1).flatten(1, 2).numpy(), weight.grad.flatten(2).numpy()


def operands(count, inputs, outputs):
    chance = np.random.default_rng(count)
    shapes = (count, 81, inputs), (count, 81, outputs), (outputs, inputs, 9)
    return [chance.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "threads"),
    [
        ("resnet2x16_fcl4_relu", 3, 1),
        ("resnet2x48_fcl4_swish", 37, 3),
        ("senet1x32_fcl4_swish", 8, 2),
        ("wideresnet1x16_fcl4_swish", 9, 2),
    ],
)
def test_outputs_gradients_and_statistics(name, count, threads):
    ours = tiny_network(name).train()
    theirs = copy.deepcopy(ours).double()
    ours.arithmetic = KernelArithmetic()
    inputs = [(torch.rand(count, *shape) < 0.2).float() for shape in ((62, 9, 9), (57, 1, 1))]
    pulls = torch.randn(count, 2188)
    found = []
    torch.set_num_threads(threads)
    try:
        for network, kind in ((ours, torch.float32), (theirs, torch.float64)):
            outputs = torch.cat(network(*(x.to(kind) for x in inputs)), 1)
            (outputs * pulls).sum().backward()
            found.append([outputs, *(p.grad for p in network.parameters()), *network.buffers()])
    finally:
        torch.set_num_threads(1)
    for mine, exact in zip(*found, strict=True):
        assert (mine - exact).abs().max() <= 1e-4 * exact.abs().max() + 1e-5


@pytest.mark.parametrize("build", builds("bf16", "int16"))
@pytest.mark.parametrize(
    ("count", "inputs", "outputs"), [(1, 32, 32), (13, 64, 96), (16, 96, 32), (9, 32, 160)]
)
def test_rounded_products_differ_from_exact_ones_by_their_rounding_alone(
    build, count, inputs, outputs
):
    x, dy, taps = operands(count, inputs, outputs)
    least, most = (0.005, 0.02) if build == "bf16" else (0.0005, 0.008)
    found = products_by(build, x, dy, taps)
    for exact, rounded in zip(exact_products(x, dy, taps), found, strict=True):
        assert least < (rounded - exact).std() / exact.std() < most
        assert np.abs(rounded - exact).max() < 10 * most * exact.std()


@pytest.mark.parametrize("build", builds("int16"))
def test_every_int16_build_gives_the_same_bits(build):
    given = operands(11, 64, 96)
    for own, plain in zip(*(products_by(x, *given) for x in (build, "int16_avx2")), strict=True):
        assert np.array_equal(own, plain)


@pytest.mark.parametrize("build", builds("int16"))
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("line", "gradient_line"),
    [
        # The signs that make Winograd's transforms grow most, for every channel and position.
        ([1, -1, 1, 1, -1, 1, 1, -1, 1], [1, 1, 1] * 3),
        ([2, -3, 1] * 3, [1, 2, 4] * 3),
        ([0, 0, 0, 2, -3, 1, 0, 0, 0], [0, 0, 0, 1, 2, 4, 0, 0, 0]),
        ([-1, -1, 1] * 3, [1, 2, 4] * 3),
        ([0] * 9, [0] * 9),
    ],
)
@pytest.mark.parametrize("count", [1, 8])
def test_int16_sums_do_not_overflow(build, scale, line, gradient_line, count):
    x, dy = (
        np.tile(np.outer(signs, signs).reshape(81, 1) * scale, (count, 1, 256)).astype(np.float32)
        for signs in (line, gradient_line)
    )
    given = x, dy[:, :, :32].copy(), np.ones((32, 256, 9), np.float32)
    for exact, rounded in zip(exact_products(*given), products_by(build, *given), strict=True):
        assert np.abs(rounded - exact).max() <= 0.05 * np.abs(exact).max()


@pytest.mark.parametrize("build", builds("bf16", "int16"))
def test_a_width_that_it_would_overrun_is_refused(build):
    x = np.zeros((1, 81, 48), np.float32)
    with pytest.raises(ValueError, match="do not suit"):
        kernels.convolve(x, np.zeros(25 * 48 * 48, np.float32), x.copy(), build)


@pytest.mark.parametrize("build", builds(*PRODUCTS))
def test_a_nan_is_not_hidden_by_relu(build):
    network = tiny_network("resnet1x32_fcl4_relu").train()
    network.arithmetic = KernelArithmetic(build)
    network.blocks[0].conv1.weight.data[0, 0, 1, 1] = torch.nan
    assert network(torch.ones(2, 62, 9, 9), torch.ones(2, 57, 1, 1))[0].isnan().all()
