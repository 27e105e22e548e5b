"""dlshogi's network names, such as resnet15x224_swish, and the blocks that they stand for."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from dlshogi_py.util.errors import UserError, quoted

MAX_PARAMETERS = 500_000_000  # an ONNX file holds 2 GB
HYBRID_FAMILIES = ("exp__ba", "exp__bi", "exp__bu")  # all three have the same weights
ATTENTION_FAMILIES = ("exp___i", *HYBRID_FAMILIES, "exp__by")
FAMILIES = ("resnet", "senet", "wideresnet", *ATTENTION_FAMILIES)
NAME = re.compile(
    f"({'|'.join(FAMILIES)})"
    r"([0-9]{1,3})(?:x([0-9]{1,4}))?(?:_fcl([0-9]{1,4}))?"
    r"(?:_reduction([0-9]{1,4}))?(?:_(relu|swish))?"
)
# In dlshogi these two names stand for fixed layouts, whose weights have other keys.
LEGACY_NAMES = ("resnet10_swish", "wideresnet10")
HEADS = 4  # of every attention block
SE_REDUCTION = 16  # in the hybrid families
_DEFAULT_CHANNELS = {10: 192, 15: 224, 20: 256, 30: 384}


class Block(Enum):
    RESIDUAL = auto()
    SENET = auto()
    PRE_ACTIVATION = auto()
    SQUEEZE_EXCITATION = auto()
    CROSS = auto()
    ATTENTION = auto()
    GATED_ATTENTION = auto()
    TRANSFORMER = auto()


_ONLY_BLOCK = {
    "resnet": Block.RESIDUAL,
    "senet": Block.SENET,
    "wideresnet": Block.PRE_ACTIVATION,
    "exp__by": Block.TRANSFORMER,
}
_HYBRID_CYCLE = (
    *[Block.RESIDUAL] * 3,
    Block.SQUEEZE_EXCITATION,
    Block.CROSS,
    *[Block.RESIDUAL] * 3,
    Block.GATED_ATTENTION,
)
# In units of the channels squared. Two 3x3 convolutions, which all the others have, make 18.
_BLOCK_PARAMETERS = {
    Block.CROSS: 38,
    Block.ATTENTION: 12,
    Block.GATED_ATTENTION: 17,
    Block.TRANSFORMER: 13,
}


@dataclass(frozen=True)
class Shape:
    blocks: int  # the number in the name, which may be more than the length of `trunk`
    channels: int
    value_units: int
    activation: str
    family: str = "resnet"
    gate_units: int = 0  # in a senet's squeeze-and-excitation

    @property
    def name(self) -> str:
        reduction = f"_reduction{self.channels // self.gate_units}" if self.gate_units else ""
        size = f"{self.blocks}x{self.channels}_fcl{self.value_units}"
        return f"{self.family}{size}{reduction}_{self.activation}"

    @property
    def trunk(self) -> tuple[Block, ...]:
        """Beside convolutions, dlshogi's names count an attention block as two."""
        if self.family == "exp___i":
            first = (Block.CROSS if i % 5 == 4 else Block.RESIDUAL for i in range(self.blocks - 4))
            return (*first, Block.ATTENTION, Block.ATTENTION)
        if self.family in HYBRID_FAMILIES:
            cycles, rest = divmod(self.blocks, 10)
            return _HYBRID_CYCLE * cycles + _HYBRID_CYCLE[:rest]
        return (_ONLY_BLOCK[self.family],) * self.blocks


def parse_name(name: str) -> Shape:
    match = NAME.fullmatch(name)
    if match is None or (match[5] and match[1] != "senet"):
        raise UserError(
            f"unknown network {quoted(name)}; write one of {', '.join(FAMILIES)}, then <blocks>"
            "x<channels>[_fcl<units>][_relu|_swish], for example resnet10x192_relu"
        )
    family, blocks = match[1], int(match[2])
    channels = int(match[3] or _DEFAULT_CHANNELS.get(blocks, 0))
    if match[3] is None and channels == 0:
        raise UserError(f"network {name} needs a width, for example {family}{blocks}x64")
    gate_units = channels // (int(match[5] or 8) or channels + 1) if family == "senet" else 0
    shape = Shape(blocks, channels, int(match[4] or 256), match[6] or "relu", family, gate_units)
    if 0 in (blocks, channels, shape.value_units) or (family == "senet" and gate_units == 0):
        raise UserError(f"network {name} has a size of 0")
    if family == "exp___i" and blocks < 4:
        raise UserError(f"network {name} needs at least 4 blocks, which its attention counts as")
    if family in ATTENTION_FAMILIES and channels % HEADS:
        raise UserError(f"network {name} needs channels that divide among {HEADS} heads")
    if Block.SQUEEZE_EXCITATION in shape.trunk and channels < SE_REDUCTION:
        raise UserError(f"network {name} needs at least {SE_REDUCTION} channels")
    if sum(_BLOCK_PARAMETERS.get(x, 18) for x in shape.trunk) * channels**2 > MAX_PARAMETERS:
        raise UserError(f"network {name} exceeds the limit of {MAX_PARAMETERS:,} parameters")
    return shape
