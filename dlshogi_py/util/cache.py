"""The cache of things that are slow to make: INT8 forms, TensorRT engines, unpacked samples."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import platformdirs

from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.files import write_whole
from dlshogi_py.util.notes import notify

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


Loaded = TypeVar("Loaded")
_DIGEST_BYTES = 32


class DoesNotLoad(UserError):
    pass


class Entry:
    """One file, named by a hash of everything that its content depends on."""

    def __init__(self, kind: str, key: Mapping[str, object]) -> None:
        name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
        self.path = cache_folder() / f"{name}.{kind}"

    def read(self) -> bytes | None:
        """The content, or None if it is missing or fails its checksum."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        note_use(self.path)
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def write(self, content: bytes) -> None:
        with self._locked():
            self._store(content)

    def fetch(self, make: Callable[[], bytes], load: Callable[[bytes], Loaded | None]) -> Loaded:
        """Load the content, first making it if it is not there or `load` returns None."""
        # Files appear whole, so a reader needs no lock, and engines that start together do not
        # load one after another.
        tried = self.read()
        loaded = None if tried is None else load(tried)
        if loaded is not None:
            return loaded
        with self._locked():
            content = self.read()  # another process may have made it while this one waited
            loaded = None if content is None or content == tried else load(content)
            if loaded is None:
                content = make()
                loaded = load(content)
                if loaded is None:
                    raise DoesNotLoad(f"the new {self.path.suffix[1:]} file does not load")
                self._store(content)
            return loaded

    def _store(self, content: bytes) -> None:
        try:
            write_whole(self.path, hashlib.sha256(content).digest() + content)
        except UserError as error:
            notify(f"{error}; going on without the cache")
        else:
            note_use(self.path)
            trim_cache()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        import filelock  # slow to import, and a start from the cache does without it

        # The system drops the lock when its holder dies, so a killed build blocks nobody.
        with ExitStack() as stack:
            with suppress(OSError):  # writing fails too then, and says so
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(f"{self.path}.lock"))
            yield
