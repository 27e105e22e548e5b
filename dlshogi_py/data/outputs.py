"""The files that one `convert` writes: all of them or none, and each perhaps in parts."""

import os
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO

from dlshogi_py.data.compression import CHUNK_BYTES, COMPRESSED, compressing
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import partial_beside
from dlshogi_py.util.notes import progress

# Gives the hidden name under which to build a file. Its folder is also the place for scratch files.
Stage = Callable[[Path], Path]
# Called with games or positions end to end, and the size of each.
Put = Callable[[bytes, Sequence[int]], None]
Rewrite = Callable[[Iterator[bytes]], Iterable[bytes]]


@contextmanager
def staging() -> Iterator[Stage]:
    """The files get their names only when the block ends without an error."""
    folders: dict[Path, Path] = {}
    staged: set[Path] = set()

    def stage(path: Path) -> Path:
        if path.parent not in folders:
            folders[path.parent] = stack.enter_context(partial_beside(path))
            folders[path.parent].mkdir()
        staged.add(path)
        return folders[path.parent] / path.name

    with ExitStack() as stack:
        yield stage
        for path in filter(Path.is_dir, staged):
            raise UserError(f"cannot write {path.absolute()}: it is a folder")
        for path in sorted(staged):
            stage(path).replace(path)


def with_label(path: Path, label: str) -> Path:
    """It goes before the extension, and that of the compression."""
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    return path.with_name(f"{inner.stem}-{label}{path.name[len(inner.stem) :]}")


def part_names(path: Path, parts: int) -> list[Path]:
    """Each says how many there are, so that a missing one shows. 0 parts is the file itself."""
    return [with_label(path, f"{n:03}-of-{parts:03}") for n in range(1, parts + 1)] or [path]


@contextmanager
def open_staged(staged: Path) -> Iterator[IO[bytes]]:
    with staged.open("wb") as raw:
        with compressing(raw, staged.suffix.lower()) as stream:
            yield stream
        raw.flush()
        os.fsync(raw.fileno())


@contextmanager
def open_output(
    path: Path, parts: int, stage: Stage, rewrite: Rewrite | None = None
) -> Iterator[Put]:
    """Parts get equal numbers of items, in order. Each file's content goes through `rewrite`."""
    names = part_names(path, parts)
    first = stage(names[0])
    if not parts and rewrite is None:
        with open_staged(first) as stream:

            def write(content: bytes, _: Sequence[int]) -> None:
                stream.write(content)

            yield write
        return
    with (
        tempfile.TemporaryFile(dir=first.parent) as content,
        tempfile.TemporaryFile(dir=first.parent) as ends,
    ):
        waiting = _Waiting(content, ends)
        yield waiting.put
        if waiting.count < parts:
            raise UserError(f"--split {parts} is too many: {path} would hold {waiting.count:,}")
        for index, name in enumerate(names):
            progress(f"writing {name.name}", index, len(names))
            chunks = waiting.read(*(n * waiting.count // len(names) for n in (index, index + 1)))
            with open_staged(stage(name)) as stream:
                stream.writelines(rewrite(chunks) if rewrite else chunks)


class _Waiting:
    """Items on disk, until it is known how many there are."""

    def __init__(self, content: IO[bytes], ends: IO[bytes]) -> None:
        self._content, self._ends = content, ends
        self._size = self.count = 0
        ends.write(array("Q", [0]))

    def put(self, content: bytes, sizes: Sequence[int]) -> None:
        self._content.write(content)
        self._ends.write(array("Q", accumulate(sizes, initial=self._size))[1:])
        self._size, self.count = self._size + len(content), self.count + len(sizes)

    def read(self, first: int, last: int) -> Iterator[bytes]:
        start, end = self._offset(first), self._offset(last)
        self._content.seek(start)
        for at in range(start, end, CHUNK_BYTES):
            yield self._content.read(min(CHUNK_BYTES, end - at))

    def _offset(self, item: int) -> int:
        self._ends.seek(8 * item)
        return array("Q", self._ends.read(8))[0]
