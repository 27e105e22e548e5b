import pytest
import torch

from dlshogi_py.network.names import parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("resnet10_swish", 7_346_562),
        ("wideresnet10", 7_346_589),
        ("senet10", 7_440_882),
        ("resnet15x224", 14_287_778),
    ],
)
@pytest.mark.slow
def test_parameter_counts_are_dlshogis(name, count):
    with torch.device("meta"):
        network = PolicyValueNetwork(parse_name(name))
    assert sum(parameter.numel() for parameter in network.parameters()) == count
