"""Our layers against torch's own, in double precision."""

import copy

import numpy as np
import pytest
import torch
from support.networks import tiny_network

from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.training.cpu import kernels
from dlshogi_py.training.cpu.layers import KernelArithmetic

pytestmark = pytest.mark.skipif("avx2" not in CAPABILITIES, reason="the kernels need AVX2")
needs_bf16 = pytest.mark.skipif(not kernels.suits_bf16(32), reason="no AVX-512 bfloat16 here")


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


@needs_bf16
@pytest.mark.parametrize(
    ("count", "inputs", "outputs"), [(1, 32, 32), (13, 64, 96), (16, 96, 32), (9, 32, 160)]
)
def test_bf16_products_differ_from_fp32_by_their_rounding_alone(count, inputs, outputs):
    chance = np.random.default_rng(count)
    x, dy = (chance.standard_normal((count, 81, n), np.float32) for n in (inputs, outputs))
    points = np.empty(25 * inputs * outputs, np.float32)
    kernels.spread_weights(chance.standard_normal((outputs, inputs, 9), np.float32), False, points)
    found = []
    for bf16 in (False, True):
        y, sums = np.full_like(dy, np.nan), points.copy()
        kernels.convolve(x, points, y, bf16)
        kernels.add_weight_gradient(x, dy, sums, bf16)
        kernels.gather_weights(sums, taps := np.empty((outputs, inputs, 9), np.float32))
        found.append((y, taps))
    for exact, rounded in zip(*found, strict=True):
        assert 0.005 < (rounded - exact).std() / exact.std() < 0.02
        assert np.abs(rounded - exact).max() < 0.2 * exact.std()


def test_bf16_refuses_a_width_that_it_would_overrun():
    x = np.zeros((1, 81, 48), np.float32)
    with pytest.raises(ValueError, match="do not suit"):
        kernels.convolve(x, np.zeros(25 * 48 * 48, np.float32), x.copy(), True)


@pytest.mark.parametrize("bf16", [False, pytest.param(True, marks=needs_bf16)])
def test_a_nan_is_not_hidden_by_relu(bf16):
    network = tiny_network("resnet1x32_fcl4_relu").train()
    network.arithmetic = KernelArithmetic(bf16=bf16)
    network.blocks[0].conv1.weight.data[0, 0, 1, 1] = torch.nan
    assert network(torch.ones(2, 62, 9, 9), torch.ones(2, 57, 1, 1))[0].isnan().all()
