"""Builds the Cython extensions; everything else is in pyproject.toml."""

import multiprocessing
import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

PACKAGE = Path("dlshogi_py")
HEADERS = sorted(PACKAGE.rglob("*.h"))
SANITIZE = os.environ.get("DLSHOGI_PY_SANITIZE") == "1"
# ThreadSanitizer, and only the modules whose data the search threads share.
RACES = os.environ.get("DLSHOGI_PY_SANITIZE") == "thread"
# Any other way of starting Cython's workers would run this file again in each.
CAN_FORK = multiprocessing.get_all_start_methods()[0] == "fork" and sys.platform == "linux"
MSVC = sys.platform == "win32"
# For a build that only checks the kernels: the other modules compile several times sooner.
KERNELS_ONLY = os.environ.get("DLSHOGI_PY_OPTIMIZE") == "kernels"
EXAMPLES = ("engine/*.ini", "training/*.toml", "calibration/*.toml")

if MSVC:
    compile_args, link_args = ["/O2", "/std:c++17"], []
elif SANITIZE:
    link_args = ["-fsanitize=address,bounds", "-fno-sanitize-recover=all"]
    compile_args = ["-O1", "-g1", "-std=c++17", "-fno-omit-frame-pointer", *link_args]
elif RACES:
    link_args = ["-fsanitize=thread"]
    compile_args = ["-O1", "-g1", "-std=c++17", *link_args]
else:
    compile_args, link_args = ["-O3", "-g0", "-std=c++17"], []

kernel_args, other_args = [], ["-O0"] * KERNELS_ONLY
if not MSVC:
    compile_args.append("-ffp-contract=off")  # so that every CPU rounds alike
    # The kernels use one scratch space for numbers of several types. And GCC 12 for Arm, at -O2,
    # gives a float vector and an integer vector one stack slot, and then reorders their uses.
    kernel_args.append("-fno-strict-aliasing")


def sources(module: Path) -> list[str]:
    """A folder's C++ files belong to its kernels.pyx."""
    beside = sorted(module.parent.glob("*.cpp")) if module.stem == "kernels" else []
    return [path.as_posix() for path in (module, *beside)]


def headers(module: Path) -> list[str]:
    folders = {module.parent, PACKAGE / "rules"}
    if module.parent.name == "batched":
        folders.add(PACKAGE / "engine" / "search")
    if module.stem == "kernels":
        folders.add(PACKAGE / "inference" / "native")
    return [header.as_posix() for header in HEADERS if header.parent in folders]


class BuildWithExamples(build_py):
    """An installed copy has the presets and recipes that the docs name."""

    def run(self) -> None:
        super().run()
        for path in (path for pattern in EXAMPLES for path in Path().glob(pattern)):
            if path.name != "engine.ini":  # a user's own, for the launchers beside it
                target = Path(self.build_lib, PACKAGE, "bundled", "examples", path)
                self.mkpath(str(target.parent))
                self.copy_file(str(path), str(target))


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        sources(source),
        language="c++",
        include_dirs=sorted({header.parent.as_posix() for header in HEADERS}),
        depends=headers(source),
        extra_compile_args=compile_args + (kernel_args if source.stem == "kernels" else other_args),
        extra_link_args=link_args,
    )
    for source in sorted((PACKAGE / "engine" if RACES else PACKAGE).rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/sanitize/cython" if SANITIZE else "build/cython",
        nthreads=(os.cpu_count() or 1) if CAN_FORK else 0,
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_py": BuildWithExamples},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
