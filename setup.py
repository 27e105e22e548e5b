"""Builds the Cython extensions; everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("dlshogi_py")
HEADERS = sorted(PACKAGE.rglob("*.h"))
SHARED_HEADERS = (PACKAGE / "rules", PACKAGE / "inference" / "native")
SANITIZE = os.environ.get("DLSHOGI_PY_SANITIZE") == "1"

if sys.platform == "win32":
    compile_args, link_args = ["/O2", "/std:c++17"], []
elif SANITIZE:
    link_args = ["-fsanitize=address,bounds", "-fno-sanitize-recover=all"]
    compile_args = ["-O1", "-g1", "-std=c++17", "-fno-omit-frame-pointer", *link_args]
else:
    compile_args, link_args = ["-O3", "-g0", "-std=c++17"], []

if sys.platform != "win32":
    compile_args.append("-ffp-contract=off")  # so that every CPU rounds alike

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        language="c++",
        include_dirs=sorted({header.parent.as_posix() for header in HEADERS}),
        depends=[h.as_posix() for h in HEADERS if h.parent in (source.parent, *SHARED_HEADERS)],
        extra_compile_args=compile_args,
        extra_link_args=link_args,
    )
    for source in sorted(PACKAGE.rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/sanitize/cython" if SANITIZE else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
