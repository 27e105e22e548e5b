"""The cache of unpacked samples: one file for each input, mapped and not read into memory.

A file holds the samples, their candidates, a JSON trailer, the trailer's length, and the CRC-32 of
all that. A file that fails its CRC is made again.
"""

import hashlib
import json
import mmap
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dlshogi_py.data.readers import iter_samples
from dlshogi_py.data.samples import CANDIDATE, SAMPLE, Samples, hashed_bytes
from dlshogi_py.data.scale import Span, add_span, join_small
from dlshogi_py.data.skips import SHOWN, Skips
from dlshogi_py.data.sources import find_files
from dlshogi_py.util.cache import cache_folder, note_use, trim_cache
from dlshogi_py.util.errors import UserError, counts_text, first_line
from dlshogi_py.util.files import whole_file
from dlshogi_py.util.notes import notify, progress

VERSION = 4  # a file of another version is made again
_MAX_FILES = 20_000  # each stays open and mapped
_GROUP_BELOW = 1 << 18  # smaller files, such as single games, share a cache file
_GROUP_FILES = 4096
_LENGTH, _CRC = struct.Struct("<Q"), struct.Struct("<I")
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Stored:
    samples: Samples
    digest: str  # of the samples, whatever file they came from
    width: int  # the most candidates of a sample
    spans: list[Span]


def open_stored(inputs: Sequence[Path]) -> tuple[list[Stored], dict[str, int]]:
    """Unpack whatever is not in the cache yet. Bad games are skipped, told of, and counted."""
    skips = Skips()
    groups = _groups(find_files(inputs, skips))
    if len(groups) > _MAX_FILES:
        raise UserError(f"the data is in more than {_MAX_FILES:,} files; join some with `convert`")
    _allow_open_files(len(groups))
    folder, parts, swept = cache_folder() / "samples", list[Stored](), False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for index, files in enumerate(groups):

            def tick(positions: int = 0, index: int = index) -> None:
                progress(f"unpacking data: {positions:,} positions", index, len(groups))

            tick()
            names = _names(files)
            stamps = [_stamp(file) for file in files]
            path = folder / f"{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:32]}.samples"
            if (found := _open(path, stamps)) is None:
                with filelock.FileLock(folder / "lock"):  # ranks on one machine unpack once
                    if (found := _open(path, stamps)) is None:
                        if not swept:
                            _sweep(folder, [set(_names(group)) for group in groups])
                            swept = True
                        _unpack(files, path, {"sources": names, "stamps": stamps}, tick)
                        found = _open(path, stamps)
            if found is None:
                raise UserError(f"{path} was changed by another program; run the command again")
            note_use(path)
            parts += [found[0]] * bool(len(found[0].samples))
            skips.counts.update(found[1]["skipped"])
            skips.examples += found[1]["examples"]
    except OSError as error:
        raise UserError(
            f"cannot unpack the data into {folder}: {first_line(error)}; "
            "set DLSHOGI_PY_CACHE to another folder"
        ) from error
    if swept:
        trim_cache()
    if not parts:
        cause = skips.examples[0] if skips.examples else ", ".join(map(str, inputs))
        raise UserError(f"there is no usable position: {cause}")
    for example in skips.examples[:SHOWN]:
        notify(f"skipped {example}")
    if skips.counts:
        notify(f"skipped in all: {counts_text(skips.counts)}")
    return parts, dict(skips.counts)


def _names(files: list[Path]) -> list[str]:
    return [str(file.resolve()) for file in files]


def _stamp(file: Path) -> list[int]:
    try:
        status = file.stat()
    except OSError:  # reading it will give the cause
        return [0, 0, 0]
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _groups(files: list[Path]) -> list[list[Path]]:
    groups: list[list[Path]] = []
    open_ended = False
    for file in files:
        small = _stamp(file)[0] < _GROUP_BELOW
        if not (small and open_ended and len(groups[-1]) < _GROUP_FILES):
            groups.append([])
        groups[-1].append(file)
        open_ended = small
    return groups


def _allow_open_files(count: int) -> None:
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count + 512:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count + 512, hard))


def _unpack(
    files: list[Path], path: Path, trailer: dict[str, Any], tick: Callable[[int], None]
) -> None:
    skips, digests = Skips(), (hashlib.sha256(), hashlib.sha256())
    positions = candidates = width = 0
    spans: list[Span] = []
    crc = 0

    def write(content: bytes | memoryview) -> None:
        nonlocal crc
        stream.write(content)
        crc = zlib.crc32(content, crc)

    with whole_file(path) as stream, tempfile.TemporaryFile(dir=path.parent) as later:
        for name, part in (found for file in files for found in iter_samples(file, skips)):
            moved = part.positions.copy()
            moved["first"] += candidates
            write(moved.view("u1").data)
            later.write(part.candidates.view("u1").data)
            digests[0].update(hashed_bytes(moved))
            digests[1].update(part.candidates.view("u1").data)
            positions, candidates = positions + len(part), candidates + len(part.candidates)
            width = max(width, int(moved["count"].max(initial=0)))
            add_span(spans, Span.of(os.path.abspath(name), moved))  # noqa: PTH100 (it drops ..)
            tick(positions)
        later.seek(0)
        while chunk := later.read(_CHUNK_BYTES):
            write(chunk)
        trailer |= {"version": VERSION, "positions": positions, "candidates": candidates}
        trailer |= {"digest": "".join(digest.hexdigest() for digest in digests), "width": width}
        join_small(spans)
        trailer["spans"] = [[x.name, x.count, x.decided, x.tally.tolist()] for x in spans]
        trailer |= {"skipped": skips.counts, "examples": skips.examples}
        text = json.dumps(trailer).encode()
        write(text + _LENGTH.pack(len(text)))
        stream.write(_CRC.pack(crc))


def _map(path: Path) -> tuple[mmap.mmap, dict[str, Any]]:
    with path.open("rb") as stream:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    end = len(content) - _CRC.size - _LENGTH.size
    (length,) = _LENGTH.unpack(content[end : -_CRC.size])
    if length > 1 << 28:
        raise ValueError("there is no trailer")
    return content, dict(json.loads(content[end - length : end]))


def _is_sound(path: Path) -> bool:
    """It is read as a stream: through the map, all of it would count as this process's memory."""
    crc, left = 0, path.stat().st_size - _CRC.size
    with path.open("rb") as stream:
        while chunk := stream.read(min(left, _CHUNK_BYTES)):
            crc, left = zlib.crc32(chunk, crc), left - len(chunk)
        return stream.read() == _CRC.pack(crc)


def _open(path: Path, stamps: list[list[int]]) -> tuple[Stored, dict[str, Any]] | None:
    try:
        content, trailer = _map(path)
        if trailer["version"] != VERSION or trailer["stamps"] != stamps or not _is_sound(path):
            return None
        positions = np.frombuffer(content, SAMPLE, trailer["positions"])
        candidates = np.frombuffer(content, CANDIDATE, trailer["candidates"], positions.nbytes)
        spans = [Span(name, n, won, np.array(tally)) for name, n, won, tally in trailer["spans"]]
        samples = Samples(positions, candidates)
        return Stored(samples, trailer["digest"], trailer["width"], spans), trailer
    except (FileNotFoundError, ValueError, LookupError, TypeError, struct.error):
        return None


def _sweep(folder: Path, groups: list[set[str]]) -> None:
    """Delete the files that are out of date, or whose trailer is damaged or of an older form."""
    for path in folder.glob("*.samples"):
        with suppress(OSError):
            try:
                outdated = _outdated(set(_map(path)[1]["sources"]), groups)
            except (ValueError, LookupError, TypeError, struct.error):
                outdated = True
            if outdated:
                path.unlink()


def _outdated(sources: set[str], groups: list[set[str]]) -> bool:
    """One of the files is gone, or more have joined them, as in a folder of games that grows."""
    return any(sources < group for group in groups) or not all(Path(n).exists() for n in sources)
