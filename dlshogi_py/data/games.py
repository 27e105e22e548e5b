"""`read_games`: the games of any file that `convert` reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import find_files
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import StrPath, path_list
from dlshogi_py.util.notes import Notify, reporting

_RESULTS: tuple[Literal["draw", "black", "white"], ...] = ("draw", "black", "white")


@dataclass(frozen=True)
class RecordedGame:
    """`moves`, `scores` and `candidates` have one entry for each ply."""

    start: str  # an SFEN
    moves: tuple[str, ...]
    result: Literal["draw", "black", "white"] | None  # None if it is unfinished
    scores: tuple[int | None, ...]  # for the side that moves
    candidates: tuple[dict[str, int], ...]  # visits by move
    names: tuple[str, str]
    ending: str


def _game(record: Record) -> RecordedGame:
    return RecordedGame(
        record.sfen,
        tuple(map(format_move, record.moves)),
        None if record.ending == "unfinished" else _RESULTS[record.result],
        tuple(record.known_scores),
        tuple({format_move(move): n for move, n in ply} for ply in record.candidates),
        record.names,
        record.ending,
    )


def read_games(
    paths: StrPath | Sequence[StrPath], *, notify: Notify | None = None
) -> Iterator[RecordedGame]:
    """One at a time. A bad game is skipped, and `notify` is told. If all are bad, it raises."""
    with reporting(notify=notify):
        skips = Skips(tell=True)
    files = find_files(path_list("paths", paths), skips)  # a missing one is refused at the call

    def games() -> Iterator[RecordedGame]:
        record = None
        for *_, record in (found for file in files for found in iter_records(file, skips)):
            yield _game(record)
        if record is None and skips.examples:
            raise UserError(f"there is no game: {skips.examples[0]}")

    return games()
