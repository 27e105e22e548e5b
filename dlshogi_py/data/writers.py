"""Writes games in the format that a file's extension names, whole or not at all."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dlshogi_py.data.compression import COMPRESSED, compressing, inner_suffix
from dlshogi_py.data.record import Record
from dlshogi_py.data.text.writing import csa_text, kif_text, usi_text
from dlshogi_py.data.transcode import game_positions
from dlshogi_py.errors import UserError, first_line
from dlshogi_py.files import whole_file, write_whole


def _hcpe(record: Record) -> bytes:
    # Other programs take an hcpe's result byte as it stands, so flags go only where they were.
    return game_positions(record.hcpe3(flagged=record.kind == "hcpe"), False, 0)


def _psv(record: Record) -> bytes:
    return game_positions(record.hcpe3(), True, record.start[3])


TRAINING_FILES: dict[str, Callable[[Record], bytes]] = {
    ".hcpe": _hcpe,
    ".hcpe3": lambda record: b"".join(record.hcpe3_parts()),
    ".psv": _psv,
    ".bin": _psv,
}
_JOINED = TRAINING_FILES | {
    ".usi": lambda record: usi_text(record).encode(),
    ".sfen": lambda record: usi_text(record).encode(),
    ".csa": lambda record: csa_text(record).encode("cp932", "replace"),
}
KIF_ENCODINGS = {".kif": "cp932", ".kifu": "utf-8"}


def encode_kif(text: str, suffix: str) -> bytes:
    if suffix == ".kifu":
        text = f"#KIF version=2.0 encoding=UTF-8\n{text}"
    return text.encode(KIF_ENCODINGS[suffix], "replace")


def check_output(path: Path) -> None:
    if inner_suffix(path) not in _JOINED and path.suffix.lower() not in KIF_ENCODINGS:
        raise UserError(
            f"{path}: the extension must be one of {' '.join([*_JOINED, *KIF_ENCODINGS])}; "
            f"all but KIF may be followed by {' '.join(COMPRESSED)}"
        )


class Writer:
    def __init__(self, path: Path, put: Callable[[Record], None]) -> None:
        self.path, self._put = path, put
        self.games = self.moves = 0

    def write(self, record: Record) -> None:
        self._put(record)
        self.games += 1
        self.moves += record.length


@contextmanager
def open_writer(path: Path) -> Iterator[Writer]:
    if path.suffix.lower() in KIF_ENCODINGS:
        with _kif_writer(path) as writer:
            yield writer
        return
    suffix = inner_suffix(path)
    with whole_file(path) as raw, compressing(raw, path.suffix.lower()) as stream:

        def put(record: Record) -> None:
            stream.write(b"/\n" * (suffix == ".csa" and writer.games > 0) + _JOINED[suffix](record))

        yield (writer := Writer(path, put))


@contextmanager
def _kif_writer(path: Path) -> Iterator[Writer]:
    """A KIF holds one game, so for several `path` becomes a folder."""
    suffix = path.suffix.lower()

    def put(record: Record) -> None:
        if writer.games == 1 and path.exists():
            raise UserError(f"several games go into a folder, and {path} exists already")
        content = encode_kif(kif_text(record), suffix)
        (partial / f"{writer.games + 1:06}{suffix}").write_bytes(content)

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(".partial", ".", path.parent)
        try:
            (partial := Path(scratch, "games")).mkdir()
            yield (writer := Writer(path, put))
            if writer.games > 1:
                partial.rename(path)
            else:
                write_whole(path, b"".join(file.read_bytes() for file in partial.iterdir()))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise UserError(f"cannot write {path.absolute()}: {first_line(error)}") from error
