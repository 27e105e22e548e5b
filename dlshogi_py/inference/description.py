"""What a back end says of itself, without importing its library."""

import importlib.metadata
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from dlshogi_py.inference.choices import FOLDERS
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.errors import is_installed

ONNX_RUNTIME = "onnxruntime onnxruntime-gpu onnxruntime-windowsml onnxruntime-directml"
Open = Callable[[Model, Request], Evaluator]


@dataclass(frozen=True, eq=False)
class Way:
    """One back end in one precision."""

    backend: str
    precision: str  # as messages name it
    model: Model  # the graph that it is given
    open: Open
    devices: object = None  # as JSON: what its speed depends on, if that is more than the CPU
    # Its time counts this many times, so that noise never takes the place from a preferred way.
    handicap: float = 1.0


class Description(ABC):
    name: str
    modules: tuple[str, ...] = ()  # it is installed if any of them is, or if it needs none
    libraries: tuple[str, ...] = ()  # for each, the names that it is published under

    def is_installed(self) -> bool:
        return not self.modules or is_installed(*self.modules)

    def versions(self) -> dict[str, str | None]:
        return {names.split()[0]: version_of(*names.split()) for names in self.libraries}

    @abstractmethod
    def ways(self, forms: Forms, request: Request) -> list[Way]:
        """One for each of its precisions that `request` allows. Raises why it has none."""

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        """For `doctor`, which met `problem` or ran on `device`. None: no installation helps."""
        if problem and any(not x or "cannot import" in problem for x in self.versions().values()):
            return f"pip install --force-reinstall {self.name}"
        return None

    def _ways(
        self, open_: Open, models: Mapping[str, Model | None], devices: object = None
    ) -> list[Way]:
        return [Way(self.name, name, x, open_, devices) for name, x in models.items() if x]


def described(name: str) -> Description:
    module = importlib.import_module(f"dlshogi_py.inference.{FOLDERS[name]}.description")
    descriptions: list[Description] = module.DESCRIPTIONS
    return next(found for found in descriptions if found.name == name)


def version_of(*names: str) -> str | None:
    for name in names:
        with suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name)
    return None


def library_versions() -> dict[str, str | None]:
    found = {name: version_of(name) for name in ("numpy", "onnx")}
    for name in FOLDERS:
        found |= described(name).versions()
    return found
