"""The convolutional blocks of a trunk. Attribute names are the keys of dlshogi's weight files."""

import torch
from torch import Tensor, nn

from dlshogi_py.network.arithmetic import Arithmetic
from dlshogi_py.network.names import SE_REDUCTION, Shape


def convolution(inputs: int, outputs: int, size: int, *, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def batch_norm(shape: Shape, channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=2e-5 if shape.family == "wideresnet" else 1e-5)


def closing_norm(shape: Shape) -> nn.BatchNorm2d:
    """The norm of a branch that is added to the skip connection."""
    norm = batch_norm(shape, shape.channels)
    # Blocks that start near the identity learn faster. Not zero: an untrained network should
    # still use every layer.
    nn.init.constant_(norm.weight, 0.25)
    return norm


class ResidualBlock(nn.Module):
    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels = shape.channels
        self.conv1 = convolution(channels, channels, 3)
        self.bn1 = batch_norm(shape, channels)
        self.conv2 = convolution(channels, channels, 3)
        self.bn2 = closing_norm(shape)
        self.activation = activation

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        x = how.enter(x, self.conv1)
        inner = how.enter(how.layer(x, self.conv1, self.bn1, self.activation), self.conv2)
        return self.finish(inner, x, how)

    def finish(self, inner: Tensor, x: Tensor, how: Arithmetic) -> Tensor:
        return how.layer(inner, self.conv2, self.bn2, self.activation, x)


class Gate(nn.Module):
    def __init__(self, channels: int, units: int, activation: nn.Module) -> None:
        super().__init__()
        self.fc1 = convolution(channels, units, 1, bias=True)
        self.fc2 = convolution(units, channels, 1, bias=True)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.fc2(self.activation(self.fc1(x.mean((2, 3), keepdim=True)))))


class SenetBlock(ResidualBlock):
    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__(shape, activation)
        self.se = Gate(shape.channels, shape.gate_units, activation)

    def finish(self, inner: Tensor, x: Tensor, how: Arithmetic) -> Tensor:
        gated = self.se(how.layer(inner, self.conv2, self.bn2, self.activation))
        out: Tensor = self.activation(gated + x)
        return out


class SqueezeExcitationBlock(ResidualBlock):
    """Unlike a senet's block, it has no activation before the gate, and always ReLU inside it."""

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__(shape, activation)
        self.se = Gate(shape.channels, shape.channels // SE_REDUCTION, nn.ReLU())

    def finish(self, inner: Tensor, x: Tensor, how: Arithmetic) -> Tensor:
        out: Tensor = self.activation(self.se(self.bn2(self.conv2(inner))) + x)
        return out


class PreActivationBlock(ResidualBlock):
    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        inner = how.layer(self.activation(self.bn1(x)), self.conv1, self.bn2, self.activation)
        out: Tensor = self.conv2(inner) + x
        return out


class CrossBlock(nn.Module):
    """A residual block whose layers read a square's whole rank, its whole file, and the square.

    The first two convolutions have no padding, so each gives one line, which the sum broadcasts.
    """

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels = shape.channels
        for layer in (1, 2):
            for branch, kernel in enumerate(((9, 1), (1, 9), (1, 1)), 1):
                conv = nn.Conv2d(channels, channels, kernel, bias=False)
                norm = batch_norm(shape, channels) if layer == 1 else closing_norm(shape)
                self.add_module(f"conv{layer}_{branch}", conv)
                self.add_module(f"bn{layer}_{branch}", norm)
        self.activation = activation

    def _layer(self, layer: int, x: Tensor) -> Tensor:
        rank, file, square = (
            getattr(self, f"bn{layer}_{branch}")(getattr(self, f"conv{layer}_{branch}")(x))
            for branch in (1, 2, 3)
        )
        out: Tensor = rank + file + square
        return out

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        out: Tensor = self.activation(x + self._layer(2, self.activation(self._layer(1, x))))
        return out
