"""Reading users' files with clear errors, and writing files whole or not at all."""

import math
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from dlshogi_py import bundled
from dlshogi_py.errors import UserError, check_type, first_line

StrPath = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 24 * 3600  # where there are no locks to tell that a writer is gone
_LARGE_FOLDER = 1000  # entries; listing such a folder before every write would be slow
_large_folders: set[Path] = set()


@contextmanager
def _locked(path: Path, *, exclusive: bool) -> Iterator[None]:
    """Raises BlockingIOError if it is exclusive and `path` is in use, or OSError with no locks."""
    if sys.platform == "win32":
        raise OSError("Windows cannot rename a file that is held open")
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _remove_abandoned(folder: Path) -> None:
    """Delete the partial files of killed processes. A living writer holds a lock on its own."""
    if folder in _large_folders:
        return
    names = os.listdir(folder)  # noqa: PTH208
    if len(names) > _LARGE_FOLDER:
        _large_folders.add(folder)
    for path in (folder / name for name in names if _PARTIAL.fullmatch(name)):
        try:
            with _locked(path, exclusive=True):
                _remove(path)
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                _remove(path)


@contextmanager
def partial_beside(path: Path, create: Callable[[Path], None] = Path.touch) -> Iterator[Path]:
    """A hidden file or folder in which to build `path`. What is left of it is deleted."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            _remove_abandoned(path.parent)
        with ExitStack() as stack:
            while True:
                create(partial := path.parent / f".{uuid.uuid4().hex}.partial")
                stack.callback(_remove, partial)
                with suppress(OSError):
                    stack.enter_context(_locked(partial, exclusive=False))
                if partial.exists():  # else another process deleted it just before the lock
                    break
            yield partial
    except OSError as error:
        raise UserError(f"cannot write {path.absolute()}: {first_line(error)}") from error


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing. It is replaced only when the block ends without an error."""
    with partial_beside(path) as partial:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as stream:
        stream.write(content)


def path_list(name: str, paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """For the public API, which takes one path or several."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    for path in given:
        check_type(name, path, (str, os.PathLike), "a path, or a list of paths")
    if not given:
        raise UserError(f"{name} names no file")
    return list(map(Path, given))


def weights_file(path: Path) -> Path:
    """A training run's folder stands for its checkpoint."""
    return path / "last.pt" if os.path.isfile(path / "last.pt") else path  # noqa: PTH113


def refuse_overwriting(source: Path, output: Path) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        raise UserError(f"{output} is the input file; choose another output name")


def unreadable(path: Path, error: Exception) -> UserError:
    cause = first_line(error) + bundled.missing_advice(path)
    return UserError(f"cannot read {path.absolute()}: {cause}")


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a whole file, refusing at once one of more than `limit` bytes."""
    try:
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size <= limit:
                # A pipe gives its size as 0. So does an empty file, which needs no room reserved.
                content = stream.read(size or limit + 1) if stream.peek(1) else b""
                if len(content) <= limit:
                    return content
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    raise UserError(f"{path.absolute()} is larger than the limit of {limit >> 20} MB")


def text_encoding(raw: bytes) -> str | None:
    """Which of UTF-8, UTF-16, CP932 and EUC-JP the text is in; None if it is valid in none."""
    # Nearly any bytes are valid UTF-16, but real text in it has a zero byte in each line end.
    unmarked = ["utf_16_le", "utf_16_be"] if 0 in raw else []
    # No threshold: moves such as ▲７六歩 mix scripts, which the library scores as noise.
    best = charset_normalizer.from_bytes(
        raw, cp_isolation=["utf_8", "utf_16", "cp932", "euc_jp", *unmarked], threshold=math.inf
    ).best()
    return None if best is None else best.encoding


def decode_text(raw: bytes) -> str:
    """Decode text as GUIs and editors write it. Of damaged text, the ASCII is still right."""
    return raw.decode(text_encoding(raw) or "utf_8", "replace").removeprefix("\ufeff")


def text_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this breaks only where an editor would."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
