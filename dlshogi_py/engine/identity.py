"""A record of what an engine really plays with. Runs store it, and compare it before each game."""

import dataclasses
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Self

from dlshogi_py import bundled
from dlshogi_py.engine.options.table import OPTIONS, Value
from dlshogi_py.engine.options.values import Options

if TYPE_CHECKING:
    from dlshogi_py.inference.evaluator import Evaluator

# Set for the engines that a match or self-play starts. This engine then follows each `isready`
# with `info string identity JSON`, and a model's .ini overrides no option that it is sent.
DRIVEN_VARIABLE = "DLSHOGI_PY_DRIVEN"
REMARK = "identity "
_SHORT_DIGEST = 12  # some stored runs have no more of a SHA-256


@dataclass(frozen=True)
class Identity:
    """None is what the engine does not tell, and is never compared."""

    name: str = ""
    runs: str = ""  # the same facts for people to read
    notes: tuple[str, ...] = ()  # from loading
    model_sha256: str | None = None
    ini: dict[str, Value] | None = None  # the options that the model's .ini changed
    backend: str | None = None
    precision: str | None = None
    on_gpu: bool | None = None
    program_sha256: str | None = None  # of an outside engine
    script_sha256: str | None = None  # of the file that such a program runs

    @classmethod
    def of(cls, evaluator: "Evaluator") -> Self:
        info = evaluator.info
        return cls(
            runs=str(info),
            model_sha256=info.model_sha256,
            backend=info.backend,
            precision=info.precision,
            on_gpu=evaluator.on_gpu,
        )

    def with_ini(self, given: Options, applied: Options) -> Self:
        """Files count by their names alone, since a model's folder differs between machines."""
        ini = {
            option.name: PurePath(str(value)).name if option.kind == "filename" else value
            for option in OPTIONS
            if (value := applied[option.name]) != given[option.name]
        }
        return dataclasses.replace(self, ini=ini)

    def model_change(self, earlier: "Identity") -> str | None:
        """How the network or its search constants differ, as the rest of a sentence."""
        if self.model_sha256 and earlier.model_sha256:
            now, before = (x[:_SHORT_DIGEST] for x in (self.model_sha256, earlier.model_sha256))
            if now != before:
                return (
                    f"no longer runs the model that it did (sha256 {now}, and not {before}"
                    f"{bundled.upgrade_advice([self.model_sha256])})"
                )
        if _differ(self.ini, earlier.ini):
            return "plays with other constants, since its model's .ini has changed"
        return None

    def file_change(self, earlier: "Identity") -> str | None:
        """As `model_change`, and also the program."""
        if self._differs(earlier, "program_sha256", "script_sha256"):
            return "is no longer the same program"
        return self.model_change(earlier)

    def change(self, earlier: "Identity", *, any_device: bool = False) -> str | None:
        """As `file_change`, and also what computes the network.

        The nodes of a cluster may have `any_device`, and builds of their own.
        """
        fields = ("precision",) if any_device else ("backend", "precision", "on_gpu")
        if found := self.model_change(earlier) if any_device else self.file_change(earlier):
            return found
        if self._differs(earlier, *fields):
            return f"runs {self._arithmetic()}, and not {earlier._arithmetic()}"
        return None

    def _differs(self, earlier: "Identity", *fields: str) -> bool:
        return any(_differ(getattr(self, name), getattr(earlier, name)) for name in fields)

    def _arithmetic(self) -> str:
        return f"{self.precision} on {self.backend}" + " with a GPU" * bool(self.on_gpu)


def _differ(now: object, before: object) -> bool:
    return now is not None and before is not None and now != before
