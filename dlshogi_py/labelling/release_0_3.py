"""Takes over a `relabel` that release 0.3 began. It wrote each unknown result as a draw."""

import dataclasses
import mmap
import struct
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from dlshogi_py import run_folder as files
from dlshogi_py.data.record import UNKNOWN_RESULT
from dlshogi_py.labelling.inputs import NumberedGames
from dlshogi_py.labelling.output import Written, hidden_files


def take_over(path: Path, supply: Callable[[], Iterator[NumberedGames]]) -> None:
    """`supply` reads the input. If that has changed, nothing is touched, and the run refuses it."""
    part, note = hidden_files(path)
    if (
        not (note.exists() and part.exists())
        or files.earlier_setting(note, "marks_scale") is not None
    ):
        return
    stored = files.stored_run(note)
    written, old_crc, crc = files.stored_as(Written, stored.get("written"), note), 0, 0

    def games() -> Iterator[bytes]:
        return (game for chunk in islice(supply(), written.chunks) for game, _ in chunk.games)

    for game in games():
        old_crc = zlib.crc32(game[:34] + bytes([game[34] & ~UNKNOWN_RESULT]) + game[35:], old_crc)
        crc = zlib.crc32(game, crc)
    if crc != old_crc == written.input_crc and 0 < written.size <= part.stat().st_size:
        with part.open("r+b") as stream, mmap.mmap(stream.fileno(), written.size) as output:
            _copy_results(games(), output)
        stored["written"] = dataclasses.asdict(written) | {"input_crc": crc}
    if old_crc == written.input_crc:
        settings = stored["settings"]
        settings |= {"marks_scale": False} | ({"precision": "auto"} if settings["engine"] else {})
        files.write_json(note, stored)


def _copy_results(games: Iterator[bytes], output: mmap.mmap) -> None:
    at = 0
    for game in games:
        if output[at : at + 32] == game[:32]:  # else it had no move, and got none
            output[at + 34], plies = game[34], struct.unpack_from("<H", output, at + 32)[0]
            at += 36
            for _ in range(plies):
                at += 6 + 4 * struct.unpack_from("<H", output, at + 4)[0]
