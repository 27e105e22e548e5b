"""Reading users' files with clear errors, and writing files whole or not at all."""

import codecs
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dlshogi_py.errors import UserError, first_line

StrPath = str | os.PathLike[str]


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing. It is replaced only when the block ends without an error."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path.absolute()}: {first_line(error)}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as stream:
        stream.write(content)


def refuse_overwriting(source: Path, output: Path) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        raise UserError(f"{output} is the input file; choose another output name")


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
        raise UserError(f"cannot read {path.absolute()}: {first_line(error)}") from error
    raise UserError(f"{path.absolute()} is larger than the limit of {limit >> 20} MB")


def decode_text(raw: bytes) -> str:
    """Decode text as GUIs and editors write it: UTF-8, UTF-16, CP932 or EUC-JP."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    if raw.startswith(codecs.BOM_UTF8):
        return raw.decode("utf-8-sig", errors="replace")
    # With no mark, UTF-16 shows by the zero bytes of its ASCII, which all fall on one side.
    even, odd = raw[:4096:2].count(0), raw[1:4096:2].count(0)
    if len(raw) % 2 == 0 and max(even, odd) > 1 + 2 * min(even, odd):
        return raw.decode("utf-16-le" if odd > even else "utf-16-be", errors="replace")
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        readings = (raw.decode(code, errors="replace") for code in ("cp932", "euc_jp", "utf-8"))
        return min(readings, key=_oddness)


def _oddness(text: str) -> int:
    """Other encodings often pass for CP932, but come out as its half-width kana and private use."""
    return 4 * text.count("\ufffd") + len(re.findall("[\uff61-\uff9f\ue000-\uf8ff]", text))


def text_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this breaks only where an editor would."""
    return re.split(r"\r*\n|\r", text)
