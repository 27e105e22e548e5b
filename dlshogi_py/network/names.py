"""dlshogi's network names, such as resnet15x224_swish."""

import re
from dataclasses import dataclass

from dlshogi_py.errors import UserError, quoted

MAX_PARAMETERS = 500_000_000  # an ONNX file holds 2 GB
NAME = re.compile(
    r"(resnet|senet|wideresnet)([0-9]{1,3})(?:x([0-9]{1,4}))?(?:_fcl([0-9]{1,4}))?"
    r"(?:_reduction([0-9]{1,4}))?(?:_(relu|swish))?"
)
# In dlshogi these two names stand for fixed layouts, whose weights have other keys.
LEGACY_NAMES = ("resnet10_swish", "wideresnet10")
_DEFAULT_CHANNELS = {10: 192, 15: 224, 20: 256, 30: 384}


@dataclass(frozen=True)
class Shape:
    blocks: int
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


def parse_name(name: str) -> Shape:
    match = NAME.fullmatch(name)
    if match is None or (match[5] and match[1] != "senet"):
        raise UserError(
            f"unknown network {quoted(name)}; write resnet, senet or wideresnet, then <blocks>"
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
    if 18 * blocks * channels**2 > MAX_PARAMETERS:
        raise UserError(f"network {name} exceeds the limit of {MAX_PARAMETERS:,} parameters")
    return shape
