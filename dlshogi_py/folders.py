"""The cache: where the program keeps files that it can make again."""

import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from dlshogi_py.errors import UserError, quoted

_LIMIT_VARIABLE, _DEFAULT_GB = "DLSHOGI_PY_CACHE_GB", 20
# Every entry is named by a digest. A user's files in the same folder are not, and so they stay.
_ENTRY = re.compile(r"(samples/)?[0-9a-f]{32}\.[a-z0-9]+|sent/[0-9a-f]{32}/[^/]+")
_used: set[Path] = set()


def cache_folder() -> Path:
    if chosen := os.environ.get("DLSHOGI_PY_CACHE"):
        return Path(os.path.expanduser(chosen))  # noqa: PTH111 (pathlib's may raise)
    return platformdirs.user_cache_path("dlshogi-py", appauthor=False)


def note_use(path: Path) -> None:
    """Make the entry the last to go. This process will not delete it at all."""
    _used.add(path)
    with suppress(OSError):
        os.utime(path)


def trim_cache() -> None:
    """Delete the entries that have been unused for longest, until the rest are within the limit."""
    text, folder = os.environ.get(_LIMIT_VARIABLE) or str(_DEFAULT_GB), cache_folder()
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text.strip()):
        raise UserError(f"{_LIMIT_VARIABLE} must be a number of gigabytes, not {quoted(text)}")
    entries = []
    for path in (x for pattern in ("*", "samples/*", "sent/*/*") for x in folder.glob(pattern)):
        with suppress(OSError):
            if _ENTRY.fullmatch(path.relative_to(folder).as_posix()):
                entries.append((path.stat().st_mtime, path.stat().st_size, path))
    excess = sum(size for _, size, _ in entries) - float(text) * 1e9
    for _, size, path in sorted(entries):
        if excess > 0 and path not in _used:
            with suppress(OSError):  # on Windows, another process may have it open
                path.unlink()
                excess -= size
                Path(f"{path}.lock").unlink()
