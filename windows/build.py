"""Cross-builds the Windows wheel, and a zip that needs nothing installed, into dist/.

It runs on Linux, with MinGW-w64's g++ and micromamba, which fetches conda-forge's Windows Python.
"""

import compileall
import io
import os
import py_compile
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.resources import files
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD, DIST = ROOT / "build/windows", ROOT / "dist"
COMPILER = "x86_64-w64-mingw32-g++-posix"
# The host's version, so that its pip and its byte code suit the zip's Python.
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
TAG = VERSION.replace(".", "")
MAX_ZIP_BYTES = 150_000_000
EXTRAS = ("tensorrt", "tensorrt-rtx", "triton", "openvino", "train")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
UNUSED = shutil.ignore_patterns(
    *("*.pdb", "__pycache__", "site-packages", "test", "idlelib", "tkinter", "turtledemo"),
    *("_tkinter.pyd", "_test*.pyd"),
)


def run(*command: object, **variables: str) -> None:
    subprocess.run(list(map(str, command)), cwd=ROOT, env=os.environ | variables, check=True)


def windows_python() -> Path:
    folder = BUILD / f"python-{VERSION}"
    if not (folder / "python.exe").exists():
        run(
            *("micromamba", "create", "--yes", "--quiet", "--prefix", folder),
            *("--platform", "win-64", "--channel", "conda-forge", f"python={VERSION}"),
        )
    return folder


def build_wheel(python: Path) -> Path:
    """With MinGW's tools in place of its own, setuptools cross-compiles."""
    # Windows aligns the stack to 16 bytes, and MinGW spills AVX registers as if it were 32.
    flags = f"-DNDEBUG -DMS_WIN64 -Wa,-muse-unaligned-vector-move -I'{python}/include'"
    link = f"{COMPILER} -shared -static -s '{python}/python{TAG}.dll'"
    shutil.rmtree(wheels := BUILD / "wheel", ignore_errors=True)
    for stale in (BUILD / "lib").rglob("*"):  # only the compiled modules are worth keeping
        if stale.is_file() and stale.suffix != ".pyd":
            stale.unlink()
    run(
        *(sys.executable, "setup.py", "--quiet"),
        *("build", "--build-base", BUILD / "objects", "--build-lib", BUILD / "lib"),
        *("bdist_wheel", "--plat-name", "win_amd64", "--dist-dir", wheels),
        **dict.fromkeys(("CC", "CXX"), COMPILER),
        **dict.fromkeys(("CFLAGS", "CXXFLAGS"), flags),
        **dict.fromkeys(("LDSHARED", "LDCXXSHARED"), link),
        SETUPTOOLS_EXT_SUFFIX=f".cp{TAG}-win_amd64.pyd",
    )
    DIST.mkdir(exist_ok=True)
    return Path(shutil.copy(next(wheels.glob("*.whl")), DIST))


def copy_python(source: Path, target: Path) -> None:
    for name in ("DLLs", "Lib"):
        shutil.copytree(source / name, target / name, ignore=UNUSED)
    for pattern in ("python.exe", "LICENSE_PYTHON.txt", "*.dll", "Library/bin/*.dll"):
        for path in source.glob(pattern):
            if not path.name.startswith(("tcl", "tk", "api-ms-")):  # Windows 10 has the last
                shutil.copy(path, target)


def install(wheel: Path, site: Path) -> None:
    # pip judges a dependency's platform by the host, so it would leave out click's colorama.
    run(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", site),
        *(
            "--platform",
            "win_amd64",
            "--only-binary",
            ":all:",
            f"{wheel}[webgpu]",
            "colorama",
            "pip",
        ),
    )
    shutil.rmtree(site / "bin")  # scripts for the host
    for folder in [*site.rglob("tests"), site / "onnx/backend/test", site / "onnx/test"]:
        shutil.rmtree(folder, ignore_errors=True)


def launcher(entry_point: str) -> bytes:
    """pip's own launcher, told to run the Python beside it wherever the folder is."""
    module, _, function = entry_point.partition(":")
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("__main__.py", f"from {module} import {function}\n\n{function}()\n")
    stub = (files("pip._vendor.distlib") / "t64.exe").read_bytes()
    return stub + b"#!<launcher_dir>\\python\\python.exe -I\r\n" + script.getvalue()


def build_zip(python: Path, wheel: Path) -> Path:
    shutil.rmtree(BUILD / "zip", ignore_errors=True)
    folder = BUILD / "zip/dlshogi-py"
    copy_python(python, folder / "python")
    install(wheel, folder / "python/Lib/site-packages")
    # A zip keeps no exact times, by which Python would judge the byte code stale.
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(folder, quiet=2, workers=0, invalidation_mode=mode, stripdir=folder)
    for name, entry_point in PROJECT["scripts"].items():
        (folder / f"{name}.exe").write_bytes(launcher(entry_point))
    (folder / "models").mkdir()
    (folder / "python/extras").mkdir()
    for extra in EXTRAS:
        lines = PROJECT["optional-dependencies"][extra]
        (folder / f"python/extras/{extra}.txt").write_text("\n".join([*lines, ""]))
    for name in ("windows/add-extra.bat", "README.md", "README.ja.md"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "docs", folder / "docs")
    name = f"dlshogi-py-{wheel.name.split('-')[1]}-windows"
    return Path(shutil.make_archive(str(DIST / name), "zip", folder.parent))


def main() -> None:
    if missing := [tool for tool in (COMPILER, "micromamba") if not shutil.which(tool)]:
        sys.exit(f"error: install {' and '.join(missing)}; see docs/windows.md")
    python = windows_python()
    wheel = build_wheel(python)
    archive = build_zip(python, wheel)
    for path in (wheel, archive):
        print(f"{path.relative_to(ROOT)}: {path.stat().st_size / 1e6:.0f} MB")
    if archive.stat().st_size > MAX_ZIP_BYTES:
        sys.exit(f"error: the zip is over {MAX_ZIP_BYTES // 10**6} MB")


if __name__ == "__main__":
    main()
