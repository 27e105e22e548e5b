"""Installs the project for the GPU check, and runs that. Other arguments go to `gpu-check`.

It gets an environment of its own that also sees this Python's packages, so that a torch, Triton or
TensorRT that is here already is used, and nothing here is changed.
"""

import argparse
import importlib.metadata
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
_LARGEST = ("torch", "triton", "tensorrt")
_LARGE = ("matplotlib", "numpy", "onnx")  # which a computer for machine learning usually has
_OPTIONAL = (
    "triton",
    "train",
    "tensorrt",
    "webgpu",
)  # extras; the check skips what needs a missing one


def _requirements() -> tuple[list[str], dict[str, list[str]]]:
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = pyproject["project"]
    needed = pyproject["build-system"]["requires"] + project["dependencies"]
    return needed, project["optional-dependencies"]


def download(wheels: Path, python: str | None, everything: bool) -> int:
    """With `everything`, all but the three largest libraries."""
    needed, extras = _requirements()
    command = [sys.executable, "-m", "pip", "download", "-d", str(wheels)]
    command += ["--python-version", python, "--only-binary=:all:"] if python else []
    if everything:
        needed += [x for name in _OPTIONAL for x in extras[name] if not x.startswith(_LARGEST)]
    else:
        needed = [x for x in needed if not x.startswith(_LARGE)]
        # All that these need, NumPy, ONNX and torch bring. The last two export the timed networks.
        alone = [x for x in needed + extras["train"] if x.startswith(("ml_", "onnxscript"))]
        if subprocess.call([*command, "--no-deps", *alone, "onnx_ir"]):
            return 2
        needed = [x for x in needed if x not in alone]
    return subprocess.call([*command, *needed])


def _is_here(requirement: str) -> bool:
    """In any version, since the check changes no library that a GPU's owner has chosen."""
    return any(importlib.metadata.distributions(name=re.split(r"[^\w-]", requirement)[0]))


def _environment() -> Path:
    """Its Python. A venv made from a venv would not see the first one's packages by itself."""
    folder = ROOT / f"build/gpu-check-python{sysconfig.get_python_version()}"
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    ours = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
    Path(paths["purelib"], "outer.pth").write_text("\n".join(ours))
    return Path(paths["scripts"], "python")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--wheels", type=Path, help="install from this folder, with no network")
    parser.add_argument("--download", action="store_true", help="fill that folder, and stop")
    parser.add_argument("--all", action="store_true", help="download NumPy, ONNX and the like too")
    parser.add_argument("--python-version", help="download for another Python, such as 3.12")
    parser.add_argument("--seconds", type=float, default=570, help="for all but downloads")
    arguments, others = parser.parse_known_args()
    if arguments.download:
        return download(
            arguments.wheels or ROOT / "wheels", arguments.python_version, arguments.all
        )
    started = time.monotonic()
    # The other extras are several GB, and only for NVIDIA's cards or their stand-ins.
    wanted = _OPTIONAL if "--stand-ins" in others or shutil.which("nvidia-smi") else ("webgpu",)

    python = _environment()
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-index", "--find-links", str(arguments.wheels)] if arguments.wheels else []
    needed, extras = _requirements()
    if subprocess.call([*pip, *needed]):
        return 2
    for requirement in dict.fromkeys(x for name in wanted for x in extras[name]):
        if (
            not _is_here(requirement)
            and subprocess.run([*pip, requirement], capture_output=True).returncode
        ):
            print(f"note: going on without {requirement.partition(';')[0]}", flush=True)
    if not arguments.wheels:
        started = time.monotonic()  # a download may take any time
    print("compiling the project", flush=True)
    if subprocess.call([*pip, "--no-build-isolation", "--no-deps", str(ROOT)]):
        return 2
    left = arguments.seconds - (time.monotonic() - started)
    command = [str(python), "-P", "-m", "dlshogi_py", "gpu-check", f"--seconds={left:.0f}", *others]
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
