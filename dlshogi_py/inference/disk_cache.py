"""The folder of things that are slow to make: INT8 forms, TensorRT engines, reference outputs."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from dlshogi_py.errors import UserError, first_line
from dlshogi_py.folders import cache_folder, note_use, trim_cache

Loaded = TypeVar("Loaded")
_DIGEST_BYTES = 32
_PARTIALS = "[0-9a-f]" * 32 + ".*.partial"


class DoesNotLoad(UserError):
    pass


class Entry:
    """One file, named by a hash of everything that its content depends on."""

    def __init__(self, kind: str, key: Mapping[str, object], notify: Callable[[str], None]) -> None:
        name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
        self.path = cache_folder() / f"{name}.{kind}"
        self._notify = notify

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
        # Named after the entry, so that the entry's lock shows whether its writer is alive. There
        # is no fsync: the checksum catches what a power cut leaves.
        partial = Path(f"{self.path}.partial")
        try:
            with partial.open("wb") as stream:
                stream.writelines([hashlib.sha256(content).digest(), content])
            partial.replace(self.path)
            note_use(self.path)
            trim_cache()
        except OSError as error:
            self._notify(
                f"cannot write {self.path.absolute()}: {first_line(error)}; "
                "going on without the cache"
            )
        finally:
            with suppress(OSError):
                partial.unlink()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        import filelock  # slow to import, and a start from the cache does without it

        # The system drops the lock when its holder dies, so a killed build blocks nobody.
        with ExitStack() as stack:
            with suppress(OSError):  # writing fails too then, and says so
                self.path.parent.mkdir(parents=True, exist_ok=True)
                for partial in self.path.parent.glob(_PARTIALS):
                    lock = filelock.FileLock(partial.with_suffix(".lock"), blocking=False)
                    with suppress(OSError), lock:  # it is free if the writer was killed
                        partial.unlink()
                stack.enter_context(filelock.FileLock(f"{self.path}.lock"))
            yield
