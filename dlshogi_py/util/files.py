"""Reading users' files with clear errors, and writing files whole or not at all."""

import math
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from dlshogi_py.util.errors import UserError, check_type, first_line

StrPath = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_LARGE_FOLDER = 1000  # entries; listing such a folder before every write would be slow
_large_folders: set[Path] = set()
_ENCODINGS = ["utf_8", "cp932", "euc_jp"]
# setup.py copies the presets and recipes here. An editable install has them in its checkout.
_INSTALLED_EXAMPLES = Path(__file__).parents[1] / "bundled" / "examples"
EXAMPLES = _INSTALLED_EXAMPLES if _INSTALLED_EXAMPLES.is_dir() else Path(__file__).parents[2]


@contextmanager
def _claimed(partial: Path) -> Iterator[None]:
    """Then it is deleted. The system drops the lock of a writer that is killed."""
    import filelock  # slow to import, and a start from the cache does without it

    with filelock.FileLock(lock := Path(f"{partial}.lock"), blocking=False):
        try:
            yield
        finally:
            _remove(partial)
            _remove(lock)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _remove_abandoned(folder: Path) -> None:
    names = [] if folder in _large_folders else os.listdir(folder)  # noqa: PTH208
    if len(names) > _LARGE_FOLDER:
        _large_folders.add(folder)
    # A kill just after the renaming leaves the lock alone.
    for name in filter(_PARTIAL.fullmatch, {name.removesuffix(".lock") for name in names}):
        with suppress(OSError), _claimed(folder / name):
            pass


@contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """A hidden name under which to build `path`. What is left there is deleted."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(_remove, partial)
            with suppress(OSError, NotImplementedError):  # where nothing can be listed or locked
                stack.enter_context(_claimed(partial))
                _remove_abandoned(path.parent)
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


def or_example(path: Path) -> Path:
    """A name such as engine/analysis.ini means the project's own file, if the user has none."""
    is_ours = path.parent.as_posix() in ("engine", "training", "calibration")
    # os.path's functions never raise, whatever the name is.
    if is_ours and not os.path.lexists(path) and os.path.isfile(EXAMPLES / path):  # noqa: PTH113
        return EXAMPLES / path
    return path


def unreadable(path: Path, error: Exception) -> UserError:
    return UserError(f"cannot read {path.absolute()}: {first_line(error)}")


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


def text_encoding(raw: bytes, *, utf_16: bool = True) -> str | None:
    """Which of UTF-8, UTF-16, CP932 and EUC-JP the text is in; None if it is valid in none."""
    # Nearly any bytes are valid UTF-16, but real text in it has a zero byte in each line end.
    wide = ["utf_16", *["utf_16_le", "utf_16_be"] * (0 in raw)] * utf_16
    # No threshold: moves such as ▲７六歩 mix scripts, which the library scores as noise.
    best = charset_normalizer.from_bytes(
        raw, cp_isolation=_ENCODINGS + wide, threshold=math.inf
    ).best()
    return None if best is None else best.encoding


def not_text(what: object) -> UserError:
    return UserError(
        f"{what} is damaged, or mixes encodings; save it again in one of UTF-8, UTF-16, CP932 "
        "and EUC-JP"
    )


def decode_text(raw: bytes, name: object, *, utf_16: bool = True) -> str:
    """Text as GUIs and editors write it. `name` is for the message if it is none."""
    if (encoding := text_encoding(raw, utf_16=utf_16)) is None:
        raise not_text(name)
    return raw.decode(encoding).removeprefix("\ufeff")


def decode_line(raw: bytes) -> str:
    """Of a protocol, in which a bad byte in a remark must not end a game."""
    encoding = "ascii" if raw.isascii() else text_encoding(raw, utf_16=False)
    return raw.decode(encoding or "utf_8", "replace").removeprefix("\ufeff")


def read_lines(path: Path, limit: int) -> list[str]:
    return text_lines(decode_text(read_bytes(path, limit), path))


def text_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this breaks only where an editor would."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
