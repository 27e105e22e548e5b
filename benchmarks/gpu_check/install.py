"""Installs the project for the GPU check, and runs that. Other arguments go to run.py.

It gets an environment of its own that also sees this Python's packages, so that a torch, Triton or
TensorRT that is here already is used, and nothing here is changed.
"""

import argparse
import os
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
_SECONDS = 570  # for compiling the project and checking it together
_OPTIONAL = ("triton", "train", "tensorrt")  # extras; the check skips what needs a missing one


def _requirements() -> tuple[list[str], dict[str, list[str]]]:
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = pyproject["project"]
    needed = pyproject["build-system"]["requires"] + project["dependencies"]
    return needed, project["optional-dependencies"]


def download(wheels: Path) -> int:
    """All but the three large libraries, which a computer with a GPU usually has."""
    needed, extras = _requirements()
    large = ("torch", "triton", "tensorrt")
    small = [x for name in _OPTIONAL for x in extras[name] if not x.startswith(large)]
    return subprocess.call([sys.executable, "-m", "pip", "download", "-d", wheels, *needed, *small])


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
    arguments, others = parser.parse_known_args()
    if arguments.download:
        return download(arguments.wheels or ROOT / "wheels")
    if "--stand-ins" not in others and not shutil.which("nvidia-smi"):
        print("note: nvidia-smi is not here; with no GPU, add --stand-ins", file=sys.stderr)

    python = _environment()
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-index", "--find-links", str(arguments.wheels)] if arguments.wheels else []
    needed, extras = _requirements()
    if subprocess.call([*pip, *needed]):
        return 2
    for requirement in dict.fromkeys(x for name in _OPTIONAL for x in extras[name]):
        if subprocess.run([*pip, requirement], capture_output=True).returncode:
            print(f"note: going on without {requirement.partition(';')[0]}", flush=True)
    print("compiling the project", flush=True)
    started = time.monotonic()
    if subprocess.call([*pip, "--no-build-isolation", "--no-deps", str(ROOT)]):
        return 2
    left = _SECONDS - (time.monotonic() - started)
    command = [str(python), "-P", "-m", "gpu_check.run", f"--seconds={left:.0f}", *others]
    return subprocess.call(command, env=os.environ | {"PYTHONPATH": str(ROOT / "benchmarks")})


if __name__ == "__main__":
    sys.exit(main())
