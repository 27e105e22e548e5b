"""The files that come with the engine; CARD.md describes them."""

import os
from pathlib import Path

NETWORK = Path(__file__).with_name("network.onnx")
INT8 = Path(__file__).with_name("network.int8.onnx.xz")  # NETWORK, calibrated with the defaults
WEIGHTS = Path(__file__).with_name("resnet4x96_fcl32_relu.npz")  # NETWORK's, to train from
POSITIONS = Path(__file__).with_name("calibration.hcp")
BENCH = Path(__file__).with_name("bench.sfen")

# setup.py copies the presets and recipes here. An editable install has them in its checkout.
_EXAMPLES = Path(__file__).with_name("examples")
EXAMPLES = _EXAMPLES if _EXAMPLES.is_dir() else Path(__file__).parents[2]


def or_example(path: Path) -> Path:
    """A name such as engine/analysis.ini means the project's own file, if the user has none."""
    is_ours = path.parent.as_posix() in ("engine", "training", "calibration")
    # os.path's functions never raise, whatever the name is.
    if is_ours and not os.path.lexists(path) and os.path.isfile(EXAMPLES / path):  # noqa: PTH113
        return EXAMPLES / path
    return path
