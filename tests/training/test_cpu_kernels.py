"""Our layers against torch's own, in double precision."""

import copy

import pytest
import torch
from support.networks import tiny_network

from dlshogi_py.inference.native.backend import BEST
from dlshogi_py.inference.native.layout import Kernels
from dlshogi_py.training.cpu.layers import KernelArithmetic

pytestmark = pytest.mark.skipif(BEST < Kernels.AVX2, reason="the kernels need AVX2")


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


def test_a_nan_is_not_hidden_by_relu():
    network = tiny_network("resnet1x16_fcl4_relu").train()
    network.arithmetic = KernelArithmetic()
    network.blocks[0].conv1.weight.data[0, 0, 1, 1] = torch.nan
    assert network(torch.ones(2, 62, 9, 9), torch.ones(2, 57, 1, 1))[0].isnan().all()
