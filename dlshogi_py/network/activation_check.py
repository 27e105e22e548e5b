"""Whether weights were trained with the activation that they are about to be given.

A batch norm stores the mean of its input during training. With the other activation, the inputs of
the later norms are far from those means.
"""

import dataclasses

import numpy as np
import torch

from dlshogi_py import bundled
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.network.checkpoint import build_network
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.util.errors import UserError

_POSITIONS = 64
# Two trained networks had misfits under 0.01 with their activation, and over 0.1 with the other.
_GOOD_FIT, _CLEARLY_WORSE = 0.05, 4


def _misfit(network: PolicyValueNetwork) -> float:
    """The mean squared distance from the stored means, in standard deviations."""
    hcps = np.fromfile(bundled.POSITIONS, np.uint8).reshape(-1, 32)
    packed = pack_positions(hcps[:: len(hcps) // _POSITIONS], hand_planes=network.hand_planes)
    distances = []

    def note(norm: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        mean, variance = (norm.get_buffer(f"running_{name}") for name in ("mean", "var"))
        distances.append(((inputs[0].mean((0, 2, 3)) - mean) ** 2 / (variance + 1e-5)).mean())

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(note)
    with torch.no_grad():
        network.eval()(*map(torch.from_numpy, unpack_planes(packed, network.hand_planes)))
    return float(torch.stack(distances).mean())


def check_activation(network: PolicyValueNetwork) -> None:
    own, weights = network.shape, network.state_dict()
    other = dataclasses.replace(own, activation="swish" if own.activation == "relu" else "relu")
    own_misfit, other_misfit = (
        _misfit(build_network(shape, network.hand_planes, weights)) for shape in (own, other)
    )
    if other_misfit < min(_GOOD_FIT, own_misfit / _CLEARLY_WORSE):
        raise UserError(
            f"its batch norms show that it was trained with {other.activation}, and not "
            f"{own.activation}; give --network {other.name}"
        )
