"""dlshogi's three families of policy/value network. Attribute names are its weight files' keys."""

import torch
from torch import Tensor, nn

from dlshogi_py.network.arithmetic import Arithmetic
from dlshogi_py.network.names import Shape
from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.planes import BOARD_PLANES, HAND_PLANES

_MOVE_PLANES = LABELS // 81


def _convolution(inputs: int, outputs: int, size: int, *, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def _norm(shape: Shape, channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=2e-5 if shape.family == "wideresnet" else 1e-5)


class ResidualBlock(nn.Module):
    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels = shape.channels
        self.conv1 = _convolution(channels, channels, 3)
        self.bn1 = _norm(shape, channels)
        self.conv2 = _convolution(channels, channels, 3)
        self.bn2 = _norm(shape, channels)
        self.activation = activation
        # Blocks that start near the identity learn faster. Not zero: an untrained network should
        # still use every layer.
        nn.init.constant_(self.bn2.weight, 0.25)

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        x = how.enter(x, self.conv1)
        inner = how.enter(how.layer(x, self.conv1, self.bn1, self.activation), self.conv2)
        return self.finish(inner, x, how)

    def finish(self, inner: Tensor, x: Tensor, how: Arithmetic) -> Tensor:
        return how.layer(inner, self.conv2, self.bn2, self.activation, x)


class Gate(nn.Module):
    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        self.fc1 = _convolution(shape.channels, shape.gate_units, 1, bias=True)
        self.fc2 = _convolution(shape.gate_units, shape.channels, 1, bias=True)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.fc2(self.activation(self.fc1(x.mean((2, 3), keepdim=True)))))


class GatedBlock(ResidualBlock):
    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__(shape, activation)
        self.se = Gate(shape, activation)

    def finish(self, inner: Tensor, x: Tensor, how: Arithmetic) -> Tensor:
        gated = self.se(how.layer(inner, self.conv2, self.bn2, self.activation))
        out: Tensor = self.activation(gated + x)
        return out


class PreActivationBlock(ResidualBlock):
    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        inner = how.layer(self.activation(self.bn1(x)), self.conv1, self.bn2, self.activation)
        out: Tensor = self.conv2(inner) + x
        return out


_BLOCKS = {"resnet": ResidualBlock, "senet": GatedBlock, "wideresnet": PreActivationBlock}


class LabelBias(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(LABELS))

    def forward(self, logits: Tensor) -> Tensor:
        return logits + self.bias


class PolicyValueNetwork(nn.Module):
    def __init__(self, shape: Shape, hand_planes: int = HAND_PLANES) -> None:
        super().__init__()
        self.shape = shape
        self.hand_planes = hand_planes
        self.arithmetic = Arithmetic()
        channels, wide = shape.channels, shape.family == "wideresnet"
        self.activation = nn.SiLU() if shape.activation == "swish" else nn.ReLU()
        self.l1_1_1 = _convolution(BOARD_PLANES, channels, 3)
        self.l1_1_2 = _convolution(BOARD_PLANES, channels, 1)
        self.l1_2 = _convolution(hand_planes, channels, 1)
        self.norm1 = _norm(shape, channels)  # in a wideresnet it comes after the blocks
        self.blocks = nn.ModuleList(
            _BLOCKS[shape.family](shape, self.activation) for _ in range(shape.blocks)
        )
        self.policy = _convolution(channels, _MOVE_PLANES, 1)
        self.policy_bias = LabelBias()
        self.value_conv1 = _convolution(channels, _MOVE_PLANES, 1, bias=wide)
        self.value_norm1 = _norm(shape, _MOVE_PLANES)
        self.value_fc1 = nn.Linear(LABELS, shape.value_units)
        self.value_fc2 = nn.Linear(shape.value_units, 1)

    def forward(self, input1: Tensor, input2: Tensor) -> tuple[Tensor, Tensor]:
        """Policy logits [n, 2187] and a value logit [n, 1].

        The planes of input2 are uniform, so [n, planes, 1, 1] does as well as [n, planes, 9, 9].
        """
        wide = self.shape.family == "wideresnet"
        if wide:
            trunk = self.l1_1_1(input1) + self.l1_1_2(input1) + self.l1_2(input2)
        else:
            convs = (self.l1_1_1, self.l1_1_2, self.l1_2)
            trunk = self.arithmetic.stem((input1, input2), convs, self.norm1, self.activation)
        for block in self.blocks:
            trunk = block(trunk, self.arithmetic)
        if wide:
            trunk = self.activation(self.norm1(trunk))
        policy = self.policy_bias(self.policy(trunk).flatten(1))
        value = self.activation(self.value_norm1(self.value_conv1(trunk))).flatten(1)
        return policy, self.value_fc2(self.activation(self.value_fc1(value)))
