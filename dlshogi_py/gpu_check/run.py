"""Runs every part of the GPU check, and writes gpu-check.json and gpu-check.md.

Each part has a process and a time limit of its own, so one that fails, crashes or hangs does not
stop the others. Built engines are cached, so if time runs out, a second run gets further.
"""

import dataclasses
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dlshogi_py import __version__
from dlshogi_py.gpu_check import parts
from dlshogi_py.gpu_check.checks import CheckFailed
from dlshogi_py.gpu_check.setting import BUNDLED, Setting
from dlshogi_py.gpu_check.tables import markdown
from dlshogi_py.inference.cuda.driver import nvidia_state
from dlshogi_py.inference.description import described, library_versions
from dlshogi_py.inference.providers.description import DESCRIPTIONS as PROVIDERS
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.usi_client.reaper import end_group, start_process
from dlshogi_py.util.errors import UserError, is_installed
from dlshogi_py.util.files import write_whole
from dlshogi_py.util.notes import notify

# For TensorRT, "int8" is the accurate form.
_WAYS = ["tensorrt int8", "tensorrt symmetric", "tensorrt fp16", "triton int8", "triton fp16"]
_WAYS += parts.PEERS[:1]
_MODULES = {"tensorrt": described("tensorrt").modules, "cuda-bindings": ("cuda",)}
_PART_SECONDS = 180
_INCOMPLETE = 3  # the exit status if all that ran has passed, but a part was skipped
# The start of a full path, up to its last name. A folder's name may have a space, but no colon.
_FOLDERS = re.compile(
    r"""(?<![\w.])(?:[A-Za-z]:|~)?[/\\]+(?:[^\s/\\'"]+(?:(?<!:) [^\s/\\'":]+)?[/\\]+)+"""
)
_LEAST_SECONDS = 5  # worth starting a part with


class Part(NamedTuple):
    function: str  # of parts.py
    argument: str = ""
    needs: tuple[str, ...] = ()  # packages


def _providers(setting: Setting) -> dict[str, str]:
    """Those that have the chosen adapter, and its name. A software one can only be a stand-in."""
    found = {}
    for provider in (x for x in PROVIDERS if x.is_installed()):
        request = Request(provider.name if setting.stand_ins else "auto", devices=(setting.device,))
        with suppress(UserError):
            found[provider.name] = str(provider.select(request)[setting.device])
    return found


def plan(stand_ins: bool, nvidia: bool, providers: Iterable[str]) -> list[Part]:
    """The most telling first, since time may run out."""
    middle, large = ("resnet10x192_relu", "resnet20x256_relu")
    if stand_ins:
        middle, large = "resnet1x32_fcl8_relu", "resnet2x32_fcl8_relu"
    export = ("torch", "onnxscript")
    nvidias = [
        Part("streams", needs=("cuda-bindings",)),
        *(Part("answers", way, (way.split()[0],)) for way in _WAYS),
        Part("sums", needs=("triton",)),
    ]
    training = [Part("training", network, ("torch",)) for network in (middle, BUNDLED)]
    found = [
        *nvidias * nvidia,
        *(Part("answers", f"{name} {floats}") for name in providers for floats in ("fp16", "fp32")),
        Part("game"),
        Part("speeds", middle, export),
        Part("threads", middle, export),
        Part("speeds", BUNDLED),
        Part("threads", BUNDLED),
        Part("selfplay"),
        *training * nvidia,
        Part("compare"),
        Part("speeds", large, export),
    ]
    # Another maker's GPU has no use for torch, so its check is whole without the larger networks.
    return found if nvidia else [x for x in found if all(map(is_installed, x.needs))]


def _obstacle(part: Part, stand_ins: bool) -> str | None:
    if missing := [name for name in part.needs if not is_installed(*_MODULES.get(name, [name]))]:
        return f"{' and '.join(missing)} is not installed"
    if stand_ins and {"cuda-bindings", "tensorrt"} & set(part.needs):
        return "it has no stand-in outside the tests, which run it on a fake"
    return None


def verdict(results: Mapping[str, Mapping[str, Any]], stand_ins: bool) -> tuple[int, str]:
    """The exit status, and its reason. A GPU has not passed while a part of it is unchecked."""
    skipped = [name for name, found in results.items() if found["status"] == "skipped"]
    failed = [
        name for name, found in results.items() if found["status"] in ("FAILED", "out of time")
    ]
    lines = [f"Failed or ran out of time: {', '.join(failed)}."] if failed else []
    if causes := [results[name]["summary"] for name in skipped if "tensorrt" in name]:
        lines.append(
            f"TensorRT was NOT checked, and neither of its INT8 forms was timed: {causes[0]}."
        )
    if others := [name for name in skipped if "tensorrt" not in name]:
        lines.append(f"NOT checked: {', '.join(others)}.")
    if failed or len(skipped) == len(results):
        return 1, " ".join(lines or ["No part ran."])
    passed = "Every other part passed" if skipped else "Every part passed"
    lines.append(
        f"{passed} on stand-ins, which shows nothing of a GPU." if stand_ins else f"{passed}."
    )
    return _INCOMPLETE if skipped and not stand_ins else 0, " ".join(lines)


def _in_a_process(part: Part, setting: Setting, seconds: float) -> dict[str, Any]:
    result, log = setting.folder / "result.json", setting.folder / "part.log"
    write_whole(log, b"")  # which also makes the folder, or says why it cannot
    result.unlink(missing_ok=True)
    order = json.dumps([part.function, part.argument, dataclasses.asdict(setting)], default=str)
    environment = os.environ | {"TRITON_INTERPRET": str(int(setting.stand_ins))}
    with log.open("wb") as stream:
        process = start_process(
            [sys.executable, "-P", "-u", "-m", "dlshogi_py.gpu_check.run", order],
            stdout=stream,
            stderr=stream,
            env=environment,
            cwd=setting.folder,  # in the source folder, `python -m` would take the unbuilt package
        )
        try:
            found = {"status": "FAILED", "summary": f"it ended with status {process.wait(seconds)}"}
        except subprocess.TimeoutExpired:
            found = {"status": "out of time", "summary": f"stopped after {seconds:.0f} s"}
        finally:
            end_group(process.pid)
            process.wait()
    said = log.read_text("utf-8", "replace").splitlines()[-40:]
    if found["status"] == "FAILED" and said:
        found["summary"] += f": {said[-1][:200]}"
    return (json.loads(result.read_bytes()) if result.exists() else found) | {"log": said}


def _do_part(order: str) -> None:
    function, argument, fields = json.loads(order)
    setting = Setting(**fields | {"folder": Path(fields["folder"])})
    try:
        found = getattr(parts, function)(setting, *filter(None, [argument]))
    except (CheckFailed, UserError) as error:
        found = {"summary": str(error), "failed": True}
    found["status"] = "FAILED" if found.pop("failed", False) else "passed"
    write_whole(setting.folder / "result.json", json.dumps(found).encode())


def without_folders(value: Any, known: list[Path]) -> Any:
    """For a report that will be published. The `known` ones may have any number of spaces."""
    if isinstance(value, dict):
        return {key: without_folders(item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [without_folders(item, known) for item in value]
    if not isinstance(value, str):
        return value
    for folder in sorted((str(x) for x in known if x.name), key=len, reverse=True):
        for spelling in (folder, repr(folder)[1:-1]):
            value = value.replace(spelling, "/...")
    return _FOLDERS.sub("", value)


def check(
    output: Path, device: int, seconds: float, only: Sequence[str], *, stand_ins: bool
) -> tuple[int, dict[str, Any]]:
    """The exit status, and the report."""
    deadline, output = time.monotonic() + seconds, output.absolute()
    setting = Setting(output / "work", device, stand_ins, [])
    nvidias, providers = nvidia_state()[1][device:], _providers(setting)
    names = [*(gpu.name for gpu in nvidias[:1]), *providers.values()]
    if not (names or stand_ins):
        raise UserError(
            f"no back end finds a GPU numbered {device}; `dlshogi-py doctor` says what to "
            "install, and --stand-ins tries the check with no GPU"
        )
    gpu = "No GPU: stand-ins on the CPU, whose times mean nothing" if stand_ins else names[0]
    planned = {
        f"{x.function} {x.argument}".strip(): x
        for x in plan(stand_ins, stand_ins or bool(nvidias), providers)
    }
    if only and not (planned := {k: x for k, x in planned.items() if any(w in k for w in only)}):
        raise UserError(f"no part's name holds {' or '.join(only)}")
    results: dict[str, dict[str, Any]] = {}
    libraries = {"dlshogi-py": __version__} | library_versions()
    report = {"gpu": gpu, "cores": available_cores(), "libraries": libraries, "parts": results}
    notify(gpu)
    for name, part in planned.items():
        started = time.monotonic()
        if obstacle := _obstacle(part, setting.stand_ins):
            found = {"status": "skipped", "summary": obstacle}
        elif deadline - started < _LEAST_SECONDS:
            found = {"status": "out of time", "summary": "not started"}
        else:
            found = _in_a_process(part, setting, min(_PART_SECONDS, deadline - started))
        if part.function == "answers" and found["status"] == "passed":
            setting.working.append(part.argument)
        results[name] = found | {"seconds": time.monotonic() - started}
        notify(f"{found['status']:11} {name}: {found['summary']}")
        report["verdict"] = verdict(results, setting.stand_ins)[1]
        public = without_folders(report, [output, Path.cwd(), Path.home(), Path(sys.prefix)])
        write_whole(output / "gpu-check.json", json.dumps(public, indent=1).encode())
        write_whole(output / "gpu-check.md", markdown(public).encode())
    return verdict(results, stand_ins)[0], public


if __name__ == "__main__":  # one part, in the process that `check` has started for it
    _do_part(sys.argv[1])
