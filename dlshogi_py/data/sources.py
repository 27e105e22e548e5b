"""Finds the files that a user means, in folders, wildcards and archives."""

import glob
import os
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from dlshogi_py.data.compression import decompressed, inner_suffix, reading
from dlshogi_py.data.skips import Reject
from dlshogi_py.errors import UserError

# The format that each extension stands for.
KINDS = {
    **dict.fromkeys((".kif", ".kifu", ".ki2", ".ki2u"), "kif"),
    **dict.fromkeys((".usi", ".sfen", ".sfens"), "usi"),
    **dict.fromkeys((".hcpe", ".hcpe2"), "hcpe"),
    **dict.fromkeys((".psv", ".bin"), "psv"),
    ".csa": "csa",
    ".hcp": "hcp",
    ".hcpe3": "hcpe3",
}
ANALYSIS_SUFFIX = ".analysis.kif"  # of what `analyze` writes
_OUR_NOTES = {"manifest.json", "match.json", "result.json"}  # beside the games of our own runs
_TARS = (".tar", ".tgz", ".txz")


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
            for name in sorted(set(names) - _OUR_NOTES)
            if not _hidden(PurePath(name))
        )


def sources_in(path: Path, reject: Reject) -> Iterator[Source]:
    """The file itself, or each file in it if it is an archive."""
    suffix = inner_suffix(path)
    try:
        with reading():
            if suffix == ".zip":
                yield from _zip_members(path)
            elif suffix in _TARS:
                yield from _tar_members(path)
            elif suffix in (".7z", ".rar", ".lzh"):
                raise UserError("this kind of archive cannot be read; unpack it first")
            else:
                with path.open("rb") as stream:
                    chunks = decompressed(stream, path.suffix.lower())
                    yield Source(str(path), KINDS.get(suffix), chunks)
    except UserError as error:
        reject(str(path), "unreadable", str(error))


def _zip_members(path: Path) -> Iterator[Source]:
    def chunks(member: zipfile.ZipInfo) -> Iterator[bytes]:
        with reading(), archive.open(member) as stream:
            yield from decompressed(stream, PurePath(member.filename).suffix.lower())

    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & 0x800:  # Japanese Windows writes names in its own code
                name = name.encode("cp437", "replace").decode("cp932", "replace")
            if not member.is_dir() and not _hidden(inner := PurePath(name)):
                yield Source(f"{path}/{name}", KINDS.get(inner_suffix(inner)), chunks(member))


def _tar_members(path: Path) -> Iterator[Source]:
    with tarfile.open(path, "r:*") as archive:
        for member in archive:
            inner = PurePath(member.name)
            if member.isfile() and not _hidden(inner) and (stream := archive.extractfile(member)):
                chunks = decompressed(stream, inner.suffix.lower())
                yield Source(f"{path}/{inner}", KINDS.get(inner_suffix(inner)), chunks)
        # tarfile takes a header that is cut off or damaged for the end of the archive.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise UserError("is cut off or damaged after its last whole file")
