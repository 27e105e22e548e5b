"""Finds the files that a user means, in folders, wildcards and archives."""

import glob
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, cast

from dlshogi_py.data.compression import CHUNK_BYTES, decompressed, inner_suffix, reading
from dlshogi_py.data.skips import Reject
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import ignore

# The format that each extension stands for.
KINDS = {
    **dict.fromkeys((".kif", ".kifu", ".ki2", ".ki2u", ".bod"), "kif"),
    **dict.fromkeys((".usi", ".sfen", ".sfens"), "usi"),
    **dict.fromkeys((".hcpe", ".hcpe2"), "hcpe"),
    **dict.fromkeys((".psv", ".bin"), "psv"),
    ".csa": "csa",
    ".jkf": "jkf",
    ".hcp": "hcp",
    ".hcpe3": "hcpe3",
    ".pack": "pack",
}
ANALYSIS_SUFFIX = ".analysis.kif"  # of what `analyze` writes
# What our own runs write beside their games.
_OUR_NOTES = re.compile(
    r"(manifest|match|result|tournament|tune|study|report|loop)\.json|report\.html"
    r"|(traffic|[0-9]{5,6})\.log|events\.out\.tfevents\..*|.*\.(bak|ini|onnx|png|pt)|(elo|metrics)\.csv"
)
# These names could well be a user's games, so they are ours only beside the second file.
_OURS_BESIDE = {"result.txt": "tournament.json"}
_OURS_BESIDE |= dict.fromkeys(("openings.usi", "rating-openings.usi"), "model.onnx")
_TARS = (".tar", ".tgz", ".txz", ".tbz2")
_MAX_NESTING = 3  # archives in archives
_MAGIC = {
    ".gz": rb"\x1f\x8b\x08[\0-\x1f]",
    ".xz": rb"\xfd7zXZ\0",
    ".bz2": rb"BZh[1-9]1AY",
    ".zip": rb"PK\x03\x04",
    ".tar": rb".{257}ustar",
}
_Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Source:
    name: str
    kind: str | None  # None if the extension does not say
    chunks: Iterator[bytes]  # good until the next source is taken


def _hidden(path: PurePath) -> bool:
    return any((part[0] == "." and part != "..") or part == "__MACOSX" for part in path.parts)


def find_files(inputs: Sequence[Path], reject: Reject) -> list[Path]:
    """The files, in a fixed order. Windows shells leave wildcards to the program."""
    files: dict[str, Path] = {}
    for given in inputs:
        named = os.path.lexists(given)
        matches = [given] if named else sorted(map(Path, glob.glob(str(given), recursive=True)))  # noqa: PTH207
        if not matches:
            raise UserError(f"{given}: cannot be read: there is no such file")
        for match in matches:
            for file in _walk(match, reject) if match.is_dir() else [match]:
                # Found twice, a file counts once; named twice, it gets twice the weight.
                files.setdefault(f"{len(files)}" if file is given else os.path.realpath(file), file)
    return list(files.values())


def _walk(folder: Path, reject: Reject) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        reject(error.filename, "unreadable", f"cannot be read: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not _hidden(PurePath(name)) and os.path.realpath(Path(parent, name)) not in seen
        )
        yield from (
            Path(parent, name)
            for name in sorted(names)
            if not (_hidden(PurePath(name)) or _OUR_NOTES.fullmatch(name))
            and not (name in _OURS_BESIDE and _OURS_BESIDE[name] in names)
        )


def is_review(name: str) -> bool:
    """Whether `analyze` gave the file its name."""
    return PurePath(name).stem.endswith(PurePath(ANALYSIS_SUFFIX).stem)


def has_known_extension(path: PurePath) -> bool:
    return inner_suffix(path) in (*KINDS, ".zip", *_TARS)


def packed_as(head: bytes) -> str | None:
    """The extension that a compressed file or an archive with these first bytes should have."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head, re.S)), None)


def sources_in(
    path: Path, reject: Reject, tick: Callable[[int], None] = ignore
) -> Iterator[Source]:
    """The file itself, or each file in it if it is an archive. `tick` hears how much is read."""
    streams: list[IO[bytes]] = []

    def opener() -> IO[bytes]:
        streams.append(path.open("rb"))
        return streams[0]

    def ticking(chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            tick(streams[0].tell() if streams[0].seekable() else 0)
            yield chunk

    for found in _unpacked(str(path), opener, 0):
        if isinstance(found, Source):
            yield replace(found, chunks=ticking(found.chunks))
        else:
            reject(found[0], "unreadable", found[1])


def _unpacked(name: str, opener: _Opener, depth: int) -> Iterator[Source | tuple[str, str]]:
    """Or, for a file that cannot be opened, its name and the cause."""
    path = PurePath(name)
    suffix = inner_suffix(path)
    try:
        if suffix in (".7z", ".rar", ".lzh"):
            raise UserError("this kind of archive cannot be read; unpack it first")
        with reading(), opener() as stream:
            if suffix not in (".zip", *_TARS):
                yield Source(name, KINDS.get(suffix), decompressed(stream, path.suffix.lower()))
                return
            if depth == _MAX_NESTING:
                raise UserError(f"is an archive inside {depth} others; unpack it first")
            for inner, member in (_zip_members if suffix == ".zip" else _tar_members)(stream):
                if not _hidden(inner) and not _OUR_NOTES.fullmatch(inner.name):
                    yield from _unpacked(f"{name}/{inner.as_posix()}", member, depth + 1)
    except UserError as error:
        yield name, str(error)


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[PurePath, _Opener]]:
    starts_as_zip = stream.read(4) == b"PK\3\4"
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        for member in members:
            name = member.filename
            if not member.flag_bits & 0x800:  # Japanese Windows writes names in its own code
                name = name.encode("cp437", "replace").decode("cp932", "replace")
            if not member.is_dir():
                yield PurePath(name), partial(archive.open, member)
        if starts_as_zip and all(member.header_offset for member in members):
            raise UserError("is several zip files joined, of which only the last was read")


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[PurePath, _Opener]]:
    with tarfile.open(fileobj=stream, mode="r:*") as archive:
        for member in archive:
            if member.isfile():
                yield PurePath(member.name), cast(_Opener, partial(archive.extractfile, member))
        # tarfile takes a header that is cut off or damaged for the end of the archive.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise UserError("is cut off or damaged after its last whole file")
        if archive.fileobj.read(CHUNK_BYTES).strip(b"\0"):
            raise UserError("is several tar files joined, of which only the first was read")
