"""The two engines of a study, and the check that each keeps to its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlshogi_py.engine.identity import Identity
from dlshogi_py.util.errors import UserError

NAMES = ("int8", "fp16")


@dataclass(frozen=True)
class Side:
    name: str  # also the precision that it asks for
    model: Path
    sha256: str
    backend: str

    @property
    def options(self) -> dict[str, str]:
        return {"DNN_Model": str(self.model), "Precision": self.name, "Backend": self.backend}

    def check(self, sha256: str | None) -> None:
        """Each stage loads the file again, and all must find the same model in it."""
        if Identity(model_sha256=sha256).model_change(Identity(model_sha256=self.sha256)):
            raise UserError(
                f"{self.model} has been replaced since the study began; "
                "put it back to go on, or choose another folder"
            )


def check_engines(
    sides: Sequence[Side], measured: Mapping[str, Any], engines: Sequence[Identity]
) -> None:
    """A match's engines must be those whose errors and speeds were `measured`."""
    for side, engine in zip(sides, engines, strict=True):
        side.check(engine.model_sha256)
        facts = measured[side.name]
        earlier = Identity(
            backend=facts["backend"], precision=facts["precision"], on_gpu=facts["on_gpu"]
        )
        if change := engine.change(earlier):
            raise UserError(f"the {side.name} side {change} as when the study measured it")
    if engines[0].ini != engines[1].ini:
        raise UserError(
            f"{sides[0].model}.ini and {sides[1].model}.ini no longer agree, and both sides must "
            "play with the same constants; put back the one that has changed"
        )
