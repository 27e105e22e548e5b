"""Writes games in the format that a file's extension names."""

import codecs
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dlshogi_py.data.compression import COMPRESSED, inner_suffix
from dlshogi_py.data.outputs import Stage, open_output, open_staged
from dlshogi_py.data.record import Record
from dlshogi_py.data.text.csa_writer import UTF8_MARK, csa_text
from dlshogi_py.data.text.kif_writer import keeps_variations, kif_text
from dlshogi_py.data.text.usi import usi_text
from dlshogi_py.data.transcode import game_positions
from dlshogi_py.util.errors import UserError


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
}
POSITION_BYTES = {".hcpe": 38, ".psv": 40, ".bin": 40}  # the formats that hold no games
POSITION_FILES = (*_JOINED, ".hcp")  # those that can hold single positions
KIF_ENCODINGS = {".kif": "cp932", ".kifu": "utf-8"}


def encode_kif(text: str, suffix: str) -> bytes:
    if suffix == ".kifu":
        text = f"#KIF version=2.0 encoding=UTF-8\n{text}"
    return text.encode(KIF_ENCODINGS[suffix], "replace")


def outside_cp932(text: str) -> set[str]:
    return set() if text.isascii() else {x for x in set(text) if not x.encode("cp932", "ignore")}


def _listed(texts: set[str]) -> str:
    return ", ".join(map(repr, sorted(texts)[:10])) + " and more" * (len(texts) > 10)


def encoding_notes(kif: Path, unfit: set[str]) -> list[str]:
    """Programs take a KIF's encoding from its extension, so a .kif cannot turn to UTF-8."""
    if not unfit or kif.suffix.lower() != ".kif":
        return []
    return [f"{kif} has ? for {_listed(unfit)}, which CP932 lacks; write a .kifu to keep them"]


def variations_note(path: Path, count: int) -> str:
    return f"variations left out of {path}: {count:,}; they are kept only from KIF to KIF"


def check_output(path: Path) -> None:
    streams = (*POSITION_FILES, ".csa")
    if inner_suffix(path) not in streams and path.suffix.lower() not in KIF_ENCODINGS:
        raise UserError(
            f"{path}: the extension must be one of {' '.join([*streams, *KIF_ENCODINGS])}; "
            f"all but KIF may be followed by {' '.join(COMPRESSED)}"
        )


class Writer:
    def __init__(self, path: Path, put: Callable[[Record], int]) -> None:
        """`put` returns the number of moves that it wrote."""
        self.path, self._put = path, put
        self.games = self.moves = 0  # as they are in the file
        self.notes: list[str] = []  # for the user, once the file is written
        self._is_kif = path.suffix.lower() in KIF_ENCODINGS
        self.dropped_variations = 0

    def write(self, record: Record) -> None:
        self.moves += self._put(record)
        self.games += 1
        if not (self._is_kif and keeps_variations(record)):
            self.dropped_variations += record.variations.count


@contextmanager
def open_writer(path: Path, parts: int, stage: Stage) -> Iterator[Writer]:
    if path.suffix.lower() in KIF_ENCODINGS:
        opened = _kif_writer(path, stage)
    else:
        opened = (_csa_writer if inner_suffix(path) == ".csa" else _joined_writer)(
            path, parts, stage
        )
    with opened as writer:
        yield writer
    if writer.dropped_variations:
        writer.notes.append(variations_note(path, writer.dropped_variations))


@contextmanager
def _joined_writer(path: Path, parts: int, stage: Stage) -> Iterator[Writer]:
    suffix = inner_suffix(path)
    with open_output(path, parts, stage) as write:

        def put(record: Record) -> int:
            if content := _JOINED[suffix](record.with_level_scores_as_1()):
                write(content, [len(content)])
            return (
                len(content) // POSITION_BYTES[suffix]
                if suffix in POSITION_BYTES
                else record.length
            )

        yield Writer(path, put)


@contextmanager
def _csa_writer(path: Path, parts: int, stage: Stage) -> Iterator[Writer]:
    """The games wait in UTF-8, since the last of them can decide the encoding."""
    unfit: set[str] = set()
    changed_names: set[str] = set()

    def put(record: Record) -> int:
        changed_names.update(name for name in record.names if "," in name)
        text = "/\n" + csa_text(record)
        unfit.update(outside_cp932(text))
        write(content := text.encode(), [len(content)])
        return record.length

    def encoded(chunks: Iterator[bytes]) -> Iterator[bytes]:
        yield UTF8_MARK.encode() * bool(unfit)
        for index, text in enumerate(codecs.iterdecode(chunks, "utf-8")):
            yield (text if index else text.removeprefix("/\n")).encode(
                "utf-8" if unfit else "cp932"
            )

    with open_output(path, parts, stage, encoded) as write:
        yield (writer := Writer(path, put))
    if unfit:
        writer.notes.append(f"{path} is in UTF-8, as CP932 has no {_listed(unfit)}")
    if changed_names:
        change = f"a space for each comma in {_listed(changed_names)}"
        writer.notes.append(f"{path} has {change}: in CSA a comma begins a new statement")


@contextmanager
def _kif_writer(path: Path, stage: Stage) -> Iterator[Writer]:
    """A KIF holds one game, so for several `path` becomes a folder."""
    suffix, unfit, folder = path.suffix.lower(), set[str](), stage(path)

    def put(record: Record) -> int:
        if writer.games == 1 and path.exists():
            raise UserError(f"several games go into a folder, and {path} exists already")
        text = kif_text(record)
        unfit.update(outside_cp932(text))
        (folder / f"{writer.games + 1:06}{suffix}").write_bytes(encode_kif(text, suffix))
        return record.length

    folder.mkdir()
    yield (writer := Writer(path, put))
    if writer.games <= 1:
        content = b"".join(file.read_bytes() for file in folder.iterdir())
        shutil.rmtree(folder)
        with open_staged(folder) as stream:
            stream.write(content)
    writer.notes += encoding_notes(path, unfit)
