"""`doctor`: what this computer has, which back ends work, and what mends the rest."""

import dataclasses
import platform
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dlshogi_py import __version__, bundled
from dlshogi_py.inference.choices import BACKENDS
from dlshogi_py.inference.cuda.driver import Gpu, nvidia_state
from dlshogi_py.inference.description import described, library_versions
from dlshogi_py.inference.loading.load import is_checkpoint, load_evaluator
from dlshogi_py.inference.providers.adapters import NVIDIA, Adapter
from dlshogi_py.inference.providers.description import DESCRIPTIONS as PROVIDERS
from dlshogi_py.inference.providers.description import Provider
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.util.cache import cache_folder
from dlshogi_py.util.errors import UserError, first_line, install_command, require
from dlshogi_py.util.notes import progress, reporting


@dataclass(frozen=True)
class Finding:
    backend: str
    model: str
    works: bool
    device: str | None = None
    precision: str | None = None
    self_test: float | None = None  # the error as a share of the tolerance
    problem: str | None = None
    remedy: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AdapterFinding:
    index: int  # for `Devices`
    name: str
    software: bool
    advice: str


@dataclass(frozen=True)
class Diagnosis:
    version: str
    python: str
    system: str
    cores: int
    cache: str
    driver: str
    gpus: list[Gpu]
    adapters: list[AdapterFinding]
    libraries: dict[str, str | None]
    backends: list[Finding]
    auto: Finding  # what it takes; its notes say why it passed over the others
    plays: bool  # whether some back end runs the model that was asked about

    def __str__(self) -> str:
        rows = [
            ("dlshogi-py", f"{self.version}, Python {self.python}"),
            ("computer", f"{self.system}, {self.cores} cores"),
            ("cache", self.cache),
            ("driver", self.driver),
        ]
        for gpu in self.gpus:
            major, minor = gpu.capability
            rows.append((f"GPU {gpu.index}", f"{gpu.name}, compute capability {major}.{minor}"))
        rows += [(f"adapter {x.index}", f"{x.name}: {x.advice}") for x in self.adapters]
        rows += [
            ("", ""),
            *((k, v or "not installed") for k, v in self.libraries.items()),
            ("", ""),
        ]
        for found in (*self.backends, self.auto):
            tested = "untested" if found.self_test is None else "passes its self-test"
            how = f"in {found.precision} on {found.device}, with {Path(found.model).name}"
            tested = f"takes {found.backend}" if found is self.auto else tested
            text = found.problem or f"{tested} {how}"
            text = text.partition("; install ")[0] if found.remedy else text
            rows.append(("auto" if found is self.auto else found.backend, text))
            rows += [("", f"note: {note}") for note in found.notes]
            rows += [("", f"to mend: {found.remedy}")] if found.remedy else []
        return "\n".join(f"{name:<21} {text}".rstrip() for name, text in rows)


def diagnose(model: Path | None = None) -> Diagnosis:
    """A back end that does not take this kind of model is tried on one that it does."""
    checkpoint = model.absolute() if model is not None and is_checkpoint(model) else None
    onnx_file = bundled.NETWORK if checkpoint else load_model(model).path
    _, gpus, driver = nvidia_state()
    names = [name for name in BACKENDS if name != "auto"]
    findings = []
    for done, name in enumerate(names):
        progress(f"testing {name}", done, len(names))
        found = _try(name, checkpoint if name == "torch" else onnx_file)
        remedy = described(name).remedy(found.problem, found.device)
        findings.append(dataclasses.replace(found, remedy=remedy))
    return Diagnosis(
        version=__version__,
        python=platform.python_version(),
        system=f"{platform.system()} {platform.machine()}",
        cores=available_cores(),
        cache=str(cache_folder()),
        driver=driver,
        gpus=gpus,
        adapters=_adapters(),
        libraries=library_versions(),
        backends=findings,
        auto=_try("auto", checkpoint or onnx_file),
        plays=any(x.works and x.model == str(checkpoint or onnx_file) for x in findings),
    )


def _adapters() -> list[AdapterFinding]:
    """As the first provider that finds any counts them."""
    for provider in PROVIDERS:
        with suppress(UserError):  # which is that provider's own finding
            if found := provider.adapters():
                return [
                    AdapterFinding(index, x.name, x.software, _advice(x, provider))
                    for index, x in enumerate(found)
                ]
    return []


def _advice(adapter: Adapter, provider: Provider) -> str:
    if adapter.software:
        return "a software adapter, which computes on the CPU, so `auto` passes over it"
    advice = f"{provider.name} is installed for it"
    if not provider.is_installed():
        advice = f"for {provider.name}, {provider.installation()}"
    if adapter.vendor == NVIDIA and not described("tensorrt").is_installed():
        advice += f"; for INT8 on it, {install_command('tensorrt')}"
    return advice


def _try(backend: str, path: Path | None) -> Finding:
    model = "an untrained checkpoint" if path is None else str(path)
    notes: list[str] = []
    request = Request(backend)
    try:
        with (
            reporting(notify=notes.append),
            tempfile.TemporaryDirectory() as folder,
            load_evaluator(path or _small_checkpoint(Path(folder)), request) as evaluator,
        ):
            info, share = evaluator.info, evaluator.self_test
    except Exception as error:  # a broken library may raise anything, and the rest still count
        problem = str(error) if isinstance(error, UserError) else first_line(error)
        return Finding(backend, model, False, problem=problem, notes=tuple(notes))
    return Finding(
        info.backend, model, True, info.device, info.precision, share, notes=tuple(notes)
    )


def _small_checkpoint(folder: Path) -> Path:
    require("torch", "train")
    from dlshogi_py.network.checkpoint import save_untrained

    return save_untrained(folder / "untrained.pt", "resnet2x32_fcl32_swish")
