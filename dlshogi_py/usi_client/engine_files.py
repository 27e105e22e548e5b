"""Digests of an outside engine's files, since it does not say what it has loaded."""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from dlshogi_py.usi_client.spec import EngineSpec

# As dlshogi, YaneuraOu, Apery and Fairy-Stockfish name a model, or a folder of weights.
_MODEL_OPTIONS = ("dnn_model", "evaldir", "eval_dir", "evalfile")
_SCRIPT_SUFFIXES = (".py", ".js", ".jar", ".rb", ".pl", ".sh")
_WEIGHT_SUFFIXES = (".bin", ".nnue", ".onnx")  # engines also keep caches in that folder


def program_digest(spec: EngineSpec) -> str:
    return _digest(Path(spec.program))


def script_digest(spec: EngineSpec) -> str | None:
    """For a program such as `python`, whose engine is an argument."""
    scripts = [x for x in spec.arguments if x.lower().endswith(_SCRIPT_SUFFIXES)]
    return _digest(Path(spec.program).parent / scripts[0]) if scripts else None


def model_digest(spec: EngineSpec, defaults: Mapping[str, str]) -> str | None:
    """Of the weights that the SPEC's options name, or else the engine's `defaults`; or None."""
    named = [value for name, value in spec.options.items() if name.lower() in _MODEL_OPTIONS]
    named = named or [defaults[name] for name in _MODEL_OPTIONS if defaults.get(name)]
    if not named:
        return None
    files = []
    for path in (Path(spec.program).parent / value for value in named):
        if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
            files += sorted(x for x in path.glob("*") if x.suffix.lower() in _WEIGHT_SUFFIXES)
        else:
            files.append(path)
    digests = [_digest(file) for file in files]
    return digests[0] if len(files) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _digest(path: Path) -> str:
    """An engine may look for a file elsewhere, so only a change to or from "none" is a fault."""
    try:
        status = path.stat()
        stamp = (status.st_size, status.st_mtime_ns, status.st_ino)
        return _digest_of_version(path, stamp) if path.is_file() else "none"
    except OSError:
        return "none"


@lru_cache(64)
def _digest_of_version(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
