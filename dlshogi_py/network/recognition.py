"""Which network a set of dlshogi's weights belongs to."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dlshogi_py import bundled
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.network.checkpoint import build_network
from dlshogi_py.network.names import HYBRID_FAMILIES, NAME, Shape, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.util.errors import UserError

_POSITIONS = 64
# Two trained networks had misfits under 0.01 with their activation, and over 0.1 with the other.
_GOOD_FIT, _CLEARLY_WORSE = 0.05, 4


def shape_of(weights: Mapping[str, Tensor]) -> Shape:
    """As far as they tell: they do not give the activation, or which hybrid family it is."""
    count = len({key.split(".")[1] for key in weights if key.startswith("blocks.")})
    channels, units = len(weights["l1_2.weight"]), len(weights["value_fc1.weight"])
    if "final_norm.weight" in weights:
        return Shape(count, channels, units, "relu", "exp__by")
    if "absolute_pos_embed" in weights:
        return Shape(count + count // 9, channels, units, "relu", "exp__bi")
    if "norm1_1_1.weight" in weights:
        return Shape(count + 2, channels, units, "relu", "exp___i")
    if gate_units := len(weights.get("blocks.0.se.fc1.weight", ())):
        return Shape(count, channels, units, "relu", "senet", gate_units)
    return Shape(count, channels, units, "relu")


def _refuse_relu_by_default(given: str | None, activation: str, source: str) -> None:
    if given and activation != "relu" and not given.endswith(("_relu", "_swish")):
        raise UserError(
            f"{given} means ReLU, but {source} {activation}; add _{activation} or _relu"
        )


def completed(shape: Shape, given: str | None, recorded: str | None, file_name: str) -> Shape:
    """`shape` with what the weights leave open, from the user, the file or the file's name.

    Nothing is guessed, because a wrong guess would give a network that runs and plays badly.
    """
    named = [parse_name(name) for name in (given, recorded) if name is not None]
    if recorded is None and (found := NAME.search(file_name)) and found[6]:
        hint = dataclasses.replace(shape, blocks=int(found[2]), activation=found[6])
        if hint.trunk == shape.trunk and not named:
            named = [dataclasses.replace(hint, family=found[1])]
        elif hint.trunk == shape.trunk:
            _refuse_relu_by_default(given, hint.activation, "the file's name says")
    elif recorded is not None:
        _refuse_relu_by_default(given, named[-1].activation, "the file records")
    stem = shape.name.removesuffix("_relu")
    if shape.family in HYBRID_FAMILIES:
        hybrids = [x for x in named if x.family in HYBRID_FAMILIES]
        if not hybrids:
            raise UserError(
                f"the weights suit {', '.join(HYBRID_FAMILIES)} and either activation; give the "
                f"name that it was trained under, such as --network {stem}_relu or {stem}_swish"
            )
        # A family that the file records is not overruled.
        shape = dataclasses.replace(shape, family=hybrids[-1].family)
        if hybrids[0].trunk == shape.trunk:  # 19 blocks and 20 are the same network
            shape = dataclasses.replace(shape, blocks=hybrids[0].blocks)
    if not named:
        raise UserError(
            f"the file does not record its activation; give --network {stem}_relu or {stem}_swish"
        )
    return dataclasses.replace(shape, activation=named[0].activation)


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
    """Whether weights were trained with the activation that they are about to be given.

    A batch norm stores the mean of its input during training. With the other activation, the
    inputs of the later norms are far from those means.
    """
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
