"""The attention blocks of a trunk. Attribute names are the keys of dlshogi's weight files."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dlshogi_py.network.arithmetic import Arithmetic
from dlshogi_py.network.blocks import batch_norm, closing_norm, convolution
from dlshogi_py.network.names import HEADS, Shape

_OFFSETS = 17  # along one axis, from -8 to 8
_RMS_EPSILON = 1e-6


def offset_index() -> Tensor:
    """For each query's square and each key's, the place of their offset in a table of biases."""
    squares = torch.arange(81)
    places = squares // 9 * _OFFSETS + squares % 9
    return (places[:, None] - places[None, :] + _OFFSETS**2 // 2).flatten()


def _by_head(x: Tensor) -> Tensor:
    """[n, channels, 9, 9] as [n, heads, depth, 81]."""
    return x.reshape(-1, HEADS, x.shape[1] // HEADS, 81)


def _rms_normed(x: Tensor) -> Tensor:
    """Over the depth. In FP16 the squares would overflow, so they are taken in FP32."""
    wide = x.float()
    return (wide / (wide.pow(2).mean(2, keepdim=True) + _RMS_EPSILON).sqrt()).to(x.dtype)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """From three of [n, heads, depth, 81] to [n, channels, 9, 9].

    The scale comes before the first product, and the values last in the second, because TensorRT
    fuses only that order.
    """
    depth = query.shape[2]
    scores = (query * depth**-0.5).transpose(2, 3) @ key
    shares = (scores if bias is None else scores + bias).softmax(-1)
    mixed: Tensor = shares @ value.transpose(2, 3)
    return mixed.transpose(2, 3).reshape(-1, HEADS * depth, 9, 9)


def _swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, 1)
    return functional.silu(gate) * value


class AttentionBlock(nn.Module):
    """exp___i's: it knows nothing of where the squares are."""

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels = shape.channels
        self.qkv = convolution(channels, 3 * channels, 1, bias=True)
        self.proj = convolution(channels, channels, 1)
        self.bn = closing_norm(shape)
        self.conv1 = convolution(channels, 4 * channels, 1)
        self.bn1 = batch_norm(shape, 4 * channels)
        self.conv2 = convolution(4 * channels, channels, 1)
        self.bn2 = closing_norm(shape)
        self.activation = activation

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        attended = _attend(*map(_by_head, self.qkv(x).chunk(3, 1)))
        x = x + self.bn(self.proj(self.activation(attended)))
        inner = self.activation(self.bn1(self.conv1(x)))
        out: Tensor = self.activation(x + self.bn2(self.conv2(inner)))
        return out


class GatedAttention(nn.Module):
    """Attention with a learned bias for each offset between two squares, and a gate after it."""

    relative_position_index_flat: Tensor
    constant_bias: Tensor | None  # set in a network that has been folded for play

    def __init__(self) -> None:
        super().__init__()
        self.relative_position_bias_table = nn.Parameter(0.02 * torch.randn(HEADS, _OFFSETS**2))
        self.register_buffer("relative_position_index_flat", offset_index())
        self.register_buffer("constant_bias", None)

    def score_bias(self) -> Tensor:
        if self.constant_bias is not None:
            return self.constant_bias
        table, index = self.relative_position_bias_table, self.relative_position_index_flat
        return table.index_select(1, index).reshape(1, HEADS, 81, 81)

    def normed(self, query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        return _rms_normed(query), _rms_normed(key)

    def attend(self, projected: Tensor) -> Tensor:
        query, key, value, gate = projected.chunk(4, 1)
        normed = self.normed(_by_head(query), _by_head(key))
        return _attend(*normed, _by_head(value), self.score_bias()) * gate.sigmoid()


class GatedAttentionBlock(GatedAttention):
    """That of exp__ba, exp__bi and exp__bu. The last two compute the same."""

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels, self._has_norms = shape.channels, shape.family != "exp__ba"
        self.qkv_gate = convolution(channels, 4 * channels, 1)
        self.proj = convolution(channels, channels, 1)
        self.bn = closing_norm(shape)
        self.ffn_in = convolution(channels, 8 * channels, 1)
        self.ffn_bn = batch_norm(shape, 8 * channels)
        self.ffn_out = convolution(4 * channels, channels, 1)
        self.ffn_out_bn = closing_norm(shape)
        self.activation = activation

    def normed(self, query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        return super().normed(query, key) if self._has_norms else (query, key)

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        x = x + self.bn(self.proj(self.attend(self.qkv_gate(x))))
        inner = _swiglu(self.ffn_bn(self.ffn_in(x)))
        out: Tensor = self.activation(x + self.ffn_out_bn(self.ffn_out(inner)))
        return out


class StackedMatrices(nn.Module):
    """A 1x1 convolution whose weight is stored as several matrices, which Muon treats apart."""

    def __init__(self, inputs: int, outputs: int, count: int = 1) -> None:
        """`outputs` are those of each matrix."""
        super().__init__()
        self.weights = nn.ParameterList(
            nn.Linear(inputs, outputs, bias=False).weight for _ in range(count)
        )

    @property
    def weight(self) -> Tensor:
        return torch.cat([*self.weights])[:, :, None, None]

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight)


class TransformerBlock(GatedAttention):
    """exp__by's: each half has a norm before it and after it, and the skip has no activation."""

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        channels = shape.channels
        units = -(-(8 * channels // 3) // 64) * 64
        self.q_norm_weight = nn.Parameter(torch.ones(channels // HEADS))
        self.k_norm_weight = nn.Parameter(torch.ones(channels // HEADS))
        self.attn_norm = batch_norm(shape, channels)
        self.qkv_gate = StackedMatrices(channels, channels, 4)
        self.proj = StackedMatrices(channels, channels)
        self.attn_post_norm = closing_norm(shape)
        self.ffn_norm = batch_norm(shape, channels)
        self.ffn_in = StackedMatrices(channels, units, 2)
        self.ffn_out = StackedMatrices(units, channels)
        self.ffn_post_norm = closing_norm(shape)

    def normed(self, query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        query, key = super().normed(query, key)
        return query * self.q_norm_weight[:, None], key * self.k_norm_weight[:, None]

    def forward(self, x: Tensor, how: Arithmetic) -> Tensor:
        x = x + self.attn_post_norm(self.proj(self.attend(self.qkv_gate(self.attn_norm(x)))))
        out: Tensor = x + self.ffn_post_norm(self.ffn_out(_swiglu(self.ffn_in(self.ffn_norm(x)))))
        return out
