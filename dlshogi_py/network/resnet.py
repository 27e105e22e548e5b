"""dlshogi's families of policy/value network. Attribute names are its weight files' keys."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dlshogi_py.network import attention, blocks
from dlshogi_py.network.arithmetic import Arithmetic
from dlshogi_py.network.blocks import batch_norm, convolution
from dlshogi_py.network.names import ATTENTION_FAMILIES, HYBRID_FAMILIES, Block, Shape
from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.planes import BOARD_PLANES, HAND_PLANES

_MOVE_PLANES = LABELS // 81
_BLOCKS: dict[Block, Callable[[Shape, nn.Module], nn.Module]] = {
    Block.RESIDUAL: blocks.ResidualBlock,
    Block.SENET: blocks.SenetBlock,
    Block.PRE_ACTIVATION: blocks.PreActivationBlock,
    Block.SQUEEZE_EXCITATION: blocks.SqueezeExcitationBlock,
    Block.CROSS: blocks.CrossBlock,
    Block.ATTENTION: attention.AttentionBlock,
    Block.GATED_ATTENTION: attention.GatedAttentionBlock,
    Block.TRANSFORMER: attention.TransformerBlock,
}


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
        self._has_embedding = shape.family in (*HYBRID_FAMILIES, "exp__by")
        self.activation = nn.SiLU() if shape.activation == "swish" else nn.ReLU()
        self.l1_1_1 = convolution(BOARD_PLANES, channels, 7 if self._has_embedding else 3)
        self.l1_1_2 = convolution(BOARD_PLANES, channels, 1)
        self.l1_2 = convolution(hand_planes, channels, 1)
        if shape.family in ATTENTION_FAMILIES:
            self.norm1_1_1 = batch_norm(shape, channels)
            self.norm1_1_2 = batch_norm(shape, channels)
            self.norm1_2 = batch_norm(shape, channels)
        else:
            self.norm1 = batch_norm(shape, channels)  # in a wideresnet it comes after the blocks
        if self._has_embedding:
            self.absolute_pos_embed = nn.Parameter(0.02 * torch.randn(1, channels, 9, 9))
        self.blocks = nn.ModuleList(_BLOCKS[kind](shape, self.activation) for kind in shape.trunk)
        if shape.family == "exp__by":
            self.final_norm = batch_norm(shape, channels)
        self.policy = convolution(channels, _MOVE_PLANES, 1)
        self.policy_bias = LabelBias()
        self.value_conv1 = convolution(channels, _MOVE_PLANES, 1, bias=wide)
        self.value_norm1 = batch_norm(shape, _MOVE_PLANES)
        self.value_fc1 = nn.Linear(LABELS, shape.value_units)
        self.value_fc2 = nn.Linear(shape.value_units, 1)

    def forward(self, input1: Tensor, input2: Tensor) -> tuple[Tensor, Tensor]:
        """Policy logits [n, 2187] and a value logit [n, 1].

        The planes of input2 are uniform, so [n, planes, 1, 1] does as well as [n, planes, 9, 9].
        """
        trunk = self._stem(input1, input2)
        for block in self.blocks:
            trunk = block(trunk, self.arithmetic)
        if self.shape.family == "wideresnet":
            trunk = self.activation(self.norm1(trunk))
        elif self.shape.family == "exp__by":
            trunk = self.final_norm(trunk)
        policy = self.policy_bias(self.policy(trunk).flatten(1))
        value = self.activation(self.value_norm1(self.value_conv1(trunk))).flatten(1)
        return policy, self.value_fc2(self.activation(self.value_fc1(value)))

    def _stem(self, input1: Tensor, input2: Tensor) -> Tensor:
        out: Tensor
        if self.shape.family == "wideresnet":
            out = self.l1_1_1(input1) + self.l1_1_2(input1) + self.l1_2(input2)
        elif self.shape.family in ATTENTION_FAMILIES:
            out = self.norm1_1_1(self.l1_1_1(input1)) + self.norm1_1_2(self.l1_1_2(input1))
            hands = self.l1_2(input2)
            # A norm's running variance depends on how many values it sees, and dlshogi's sees 81.
            out = out + self.norm1_2(hands.expand_as(out) if self.training else hands)
            out = self.activation(out + self.absolute_pos_embed if self._has_embedding else out)
        else:
            convs = (self.l1_1_1, self.l1_1_2, self.l1_2)
            out = self.arithmetic.stem((input1, input2), convs, self.norm1, self.activation)
        return out
