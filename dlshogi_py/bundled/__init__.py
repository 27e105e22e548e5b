"""The files that come with the engine; CARD.md describes them."""

import hashlib
import os
from collections.abc import Collection
from functools import cache
from pathlib import Path

from dlshogi_py.util.errors import UserError

_OURS = Path(__file__).with_name("network.onnx")
# An earlier release's folder, so that a run which began on its network can go on.
_FOLDER = Path(os.environ.get("DLSHOGI_PY_BUNDLED") or _OURS.parent).absolute()

NETWORK = _FOLDER / _OURS.name
WEIGHTS = next(_FOLDER.glob("*.npz"), _FOLDER / "weights.npz")  # NETWORK's, named for its shape
INT8 = Path(__file__).with_name("network.int8.onnx.xz")  # this release's, with the defaults
POSITIONS = Path(__file__).with_name("calibration.hcp")
BENCH = Path(__file__).with_name("bench.sfen")


@cache
def sha256() -> str:
    """Of this release's network."""
    return hashlib.sha256(_OURS.read_bytes()).hexdigest()


def upgrade_advice(changed: Collection[object]) -> str:
    """The end of a refusal, if a run's `changed` values include our network's digest or shape."""
    if sha256() not in changed and WEIGHTS.stem not in changed:
        return ""
    return (
        "; if the run began on an earlier release's bundled network, first set DLSHOGI_PY_BUNDLED "
        "to the full path of that release's folder dlshogi_py/bundled"
    )


def check_present(path: Path) -> None:
    """For a file of the folder that the variable names."""
    if path in (NETWORK, WEIGHTS) and path.parent != _OURS.parent and not path.is_file():
        raise UserError(
            f"cannot read {path}; DLSHOGI_PY_BUNDLED names that folder, so set it to a release's "
            "folder dlshogi_py/bundled, or unset it"
        )
