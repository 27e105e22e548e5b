"""Streams that may be compressed, read a piece at a time."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import IO

from dlshogi_py.util.errors import UserError, first_line

CHUNK_BYTES = 1 << 20
COMPRESSED = (".xz", ".gz", ".bz2")


def inner_suffix(path: PurePath) -> str:
    """The extension in lower case, looking past that of the compression."""
    name = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    return name.suffix.lower()


@contextmanager
def reading() -> Iterator[None]:
    """Turns what a damaged file or archive raises into an error, which does not name the file."""
    try:
        yield
    except UserError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        RuntimeError,  # zipfile's, for a password or an unknown method
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
        tarfile.TarError,
    ) as error:
        raise UserError(f"cannot be read: {first_line(error)}") from error


def decompressed(stream: IO[bytes], suffix: str) -> Iterator[bytes]:
    """The content in pieces of 1 to CHUNK_BYTES bytes."""
    with reading():
        if suffix == ".xz":
            yield from _xz_chunks(stream)
        elif suffix in COMPRESSED:
            # read1 hands over what it has, so little is lost if the file is cut off.
            source = gzip.GzipFile(fileobj=stream) if suffix == ".gz" else bz2.BZ2File(stream)
            yield from iter(partial(source.read1, CHUNK_BYTES), b"")
        else:
            yield from iter(partial(stream.read, CHUNK_BYTES), b"")


@contextmanager
def compressing(stream: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    if suffix not in COMPRESSED:
        yield stream
    elif suffix == ".gz":
        with gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as packed:
            yield packed  # type: ignore[misc]
    else:
        with lzma.LZMAFile(stream, "w") if suffix == ".xz" else bz2.BZ2File(stream, "w") as other:
            yield other


def _xz_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    # In joined .xz files, lzma.open takes padding or a damaged later part for the end.
    decoder = lzma.LZMADecompressor()
    while True:
        raw = b""
        if decoder.eof:
            raw = decoder.unused_data
            while not (raw := raw.lstrip(b"\0")):
                if not (raw := stream.read(CHUNK_BYTES)):
                    return
            decoder = lzma.LZMADecompressor()
        elif decoder.needs_input and not (raw := stream.read(CHUNK_BYTES)):
            raise EOFError("the compressed data is cut off")
        if chunk := decoder.decompress(raw, CHUNK_BYTES):
            yield chunk
