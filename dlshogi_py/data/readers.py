"""Reads any of the formats as games or as samples, a piece at a time."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.foreign import CacheReader, PackReader
from dlshogi_py.data.record import DRAW, UNKNOWN_RESULT, Record
from dlshogi_py.data.records import game_samples, hcpe_samples
from dlshogi_py.data.repeats import repeated_games
from dlshogi_py.data.samples import FROM_RECORD, FROM_REVIEW, POINTS, Samples
from dlshogi_py.data.scale import OWN_SPAN
from dlshogi_py.data.skips import Reject, Skips, refuse
from dlshogi_py.data.sources import Source, find_files, is_review, packed_as, sources_in
from dlshogi_py.data.text.reading import text_kind, text_records
from dlshogi_py.data.transcode import MAX_MOVES_A_GAME, Chain, psv_to_hcpe
from dlshogi_py.data.validate import Validator
from dlshogi_py.rules.game import Game, hcp_setup
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import ignore, notify, progress

MAX_SAMPLES = 200_000_000  # that `read_samples` holds: about 10 GB
TRAINING_KINDS = ("hcpe", "hcpe3", "psv", "pack", "cache")
BINARY_KINDS = (*TRAINING_KINDS, "hcp")
_HEAD_BYTES = 1 << 16
_LOOK_AHEAD = 200_000  # positions that are held back while waiting for a game that was won
_Part = TypeVar("_Part")
_PSV_NUMBER = np.dtype([("before", "V36"), ("move_number", "<u2"), ("after", "V2")])


def watched_sources(
    files: Sequence[Path], reject: Reject, task: Callable[[], str]
) -> Iterator[Source]:
    """The `identified_sources` of all the files, with progress by their bytes."""
    starts = [0, *accumulate(map(_size, files))]
    for file, (start, end) in zip(files, pairwise(starts), strict=True):

        def tick(done: int, start: int = start, end: int = end) -> None:
            progress(task(), min(start + done, end), starts[-1])

        yield from identified_sources(file, reject, tick)


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:  # reading it will give the cause
        return 0


def identified_sources(
    path: Path, reject: Reject, tick: Callable[[int], None] = ignore
) -> Iterator[Source]:
    """Those that are not empty, each with its kind."""
    for source in sources_in(path, reject, tick):
        head = b""
        try:
            while len(head) < _HEAD_BYTES:
                if not (chunk := next(source.chunks, b"")):
                    break
                head += chunk
        except UserError as error:
            if not head:
                reject(source.name, "unreadable", str(error))
                continue
            source = dataclasses.replace(source, chunks=_failing(error))
        # Text has no zero bytes, but for UTF-16, so it is spared the test for a training file.
        by_content = source.kind in (None, *TRAINING_KINDS) or (source.kind != "hcp" and 0 in head)
        found = _binary_kind(head, source.kind) if by_content else None
        if not head:
            reject(source.name, "empty", "is empty")
        elif source.kind and found not in (None, source.kind, "cache"):
            # Some records of one format pass for the other's, as positions that never were.
            reject(source.name, "unknown_format", f"is not {source.kind} but {found}; rename it")
        elif found is None and source.kind != "hcp" and (packing := packed_as(head)):
            reject(source.name, "unknown_format", f"is packed; end its name with {packing}")
        elif kind := found or _kind_of(source.kind, head):
            yield dataclasses.replace(source, kind=kind, chunks=chain([head], source.chunks))
        else:
            reject(source.name, "unknown_format", "is not a game record or a training file")


def _kind_of(named: str | None, head: bytes) -> str | None:
    """Sites offer CSA under the name of a KIF, so among text formats the content decides."""
    return named if named in BINARY_KINDS else text_kind(head[:_HEAD_BYTES], named) or named


def _failing(error: UserError) -> Iterator[bytes]:
    yield from ()
    raise error


def _binary_kind(head: bytes, likeliest: str | None) -> str | None:
    """The format in which most of the bytes are sound. dlshogi takes files by content too."""
    head = head[:_HEAD_BYTES]
    count, first = (int.from_bytes(head[at : at + 8], "little") for at in (0, 8))
    if 0 < count < 1 << 40 and first == 8 + 8 * count:  # a cache has no extension of its own
        return "cache"
    for kind in sorted(("hcpe", "hcpe3", "psv", "pack"), key=lambda kind: kind != likeliest):
        if 2 * _sound_bytes(head, kind) > len(head):
            return kind
    # A game with many candidates can be longer than the head.
    faults: list[str] = []
    Validator("hcpe3", lambda reason, _: faults.append(reason)).feed(head)
    return "hcpe3" if len(head) == _HEAD_BYTES and not faults else None


def _sound_bytes(head: bytes, kind: str) -> int:
    if kind == "pack":  # a few bytes of any file may pass for a game with no move
        return sum(4 + 4 * n for x in PackReader(ignore).feed(head) if (n := _moves_in(x[0])))
    return sum(map(len, Validator(kind, ignore).feed(head)))


class _Reader(Protocol[_Part]):
    def feed(self, chunk: bytes) -> list[_Part]: ...
    def finish(self) -> list[_Part] | None: ...


def _fed(reader: _Reader[_Part], source: Source, reject: Reject) -> Iterator[list[_Part]]:
    while True:
        try:
            chunk = next(source.chunks, b"")
        except UserError as error:
            return reject(source.name, "unreadable", str(error))
        if not chunk:
            yield from filter(None, [reader.finish()])
            return None
        yield reader.feed(chunk)


def _sound_parts(source: Source, reject: Reject) -> Iterator[list[bytes]]:
    """Of a cache, as hcpe3 games."""
    kind, fault = str(source.kind), partial(reject, source.name)
    return _fed(CacheReader(fault) if kind == "cache" else Validator(kind, fault), source, reject)


def _packed_games(source: Source, reject: Reject) -> Iterator[tuple[bytes, int, str]]:
    return chain.from_iterable(_fed(PackReader(partial(reject, source.name)), source, reject))


def training_games(source: Source, reject: Reject) -> Iterator[tuple[bytes, int]]:
    """Of a binary source, as hcpe3, each with the number of its first move or 0 if it has none."""
    if source.kind == "pack":
        return (found[:2] for found in _packed_games(source, reject))
    parts = chain.from_iterable(_sound_parts(source, reject))
    if source.kind == "hcp":
        rest = bytes([0, 0, UNKNOWN_RESULT, 0])
        return ((run[at : at + 32] + rest, 0) for run in parts for at in range(0, len(run), 32))
    if source.kind in ("hcpe3", "cache"):
        return _without_false_draws((game, 0) for game in parts)
    return _without_false_draws(_chained(parts, Chain(source.kind == "psv")))


def _chained(parts: Iterator[bytes], joined: Chain) -> Iterator[tuple[bytes, int]]:
    yield from chain.from_iterable(map(joined.feed, parts))
    yield from joined.finish()


def _without_false_draws(games: Iterator[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
    """The rule of `Span.has_results`, which would be lost once the file is split or joined."""
    held, count = [], 0
    for game, number in games:
        held.append((game, number))
        if game[34] & 3:
            yield from chain(held, games)
            return
        if (count := count + positions_in(game)) >= _LOOK_AHEAD:
            break
    unknown = count >= OWN_SPAN
    for game, number in chain(held, games):
        unknown = unknown and not game[34] & 3
        yield (
            (game[:34] + bytes([UNKNOWN_RESULT]) + game[35:] if unknown and not game[34] else game),
            number,
        )


def _moves_in(game: bytes) -> int:
    return game[32] | game[33] << 8


def positions_in(game: bytes) -> int:
    return _moves_in(game) or 1


def _binary_records(source: Source, reject: Reject) -> Iterator[Record]:
    kind = str(source.kind)
    if kind == "hcp":
        parts = chain.from_iterable(_sound_parts(source, reject))
        for hcp in (run[at : at + 32] for run in parts for at in range(0, len(run), 32)):
            yield Record(hcp_setup(hcp), b"", 0, DRAW, "unfinished", kind)
    elif kind == "pack":
        for game, number, ending in _packed_games(source, reject):
            yield dataclasses.replace(Record.from_hcpe3(game, kind, number), ending=ending)
    else:
        for game, number in training_games(source, reject):
            yield Record.from_hcpe3(game, kind, number)


def iter_records(
    path: Path, reject: Reject, max_moves: int | None = None
) -> Iterator[tuple[str, str, Record]]:
    """Each game, after its file and its place there. Text is read only as far as `max_moves`."""
    for source in identified_sources(path, reject):
        for place, record in records_in(source, reject, max_moves):
            yield source.name, place, record


def records_in(
    source: Source, reject: Reject, max_moves: int | None = None
) -> Iterator[tuple[str, Record]]:
    """Of one of `identified_sources`."""
    if source.kind in BINARY_KINDS:
        for number, record in enumerate(_binary_records(source, reject), 1):
            yield f"game {number}", record
    else:
        for line, record in text_records(source, reject, max_moves):
            yield f"line {line}", record


def iter_hcpe3_games(
    path: Path, reject: Reject, *, level_scores: bool = True, seen: set[bytes] | None = None
) -> Iterator[tuple[bytes, int]]:
    """Each with the number of its first move. Without `level_scores`, a record's 0 is none.

    With `seen`, a record that has the moves of an earlier one is left out.
    """
    for source in identified_sources(path, reject):
        is_pack = source.kind == "pack"  # its games may be too long for dlshogi
        if source.kind in TRAINING_KINDS and not is_pack:
            yield from ((game, number or 1) for game, number in training_games(source, reject))
            continue
        for place, record in records_in(source, reject):
            if not has_hcp(source.name, place, record, reject):
                continue
            if not record.length and not Game(*record.start).useful_move_count():
                reject(source.name, "no_move", f"{place}: the position has no legal move")
            elif seen is not None and not is_pack and record.length and record.repeats(seen):
                reject(source.name, "duplicate", f"{place}: it has the moves of an earlier game")
            else:
                record = record.with_level_scores_as_1() if level_scores else record
                for index, game in enumerate(record.hcpe3_parts()):
                    yield game, record.first_number + index * MAX_MOVES_A_GAME


def is_trainable(name: str, place: str, record: Record, reject: Reject) -> bool:
    if record.ending == "unfinished" and record.kind not in TRAINING_KINDS:
        reject(name, "no_result", f"{place}: the game has no result")
        return False
    return has_hcp(name, place, record, reject)


def has_hcp(name: str, place: str, record: Record, reject: Reject) -> bool:
    try:
        if record.kind not in BINARY_KINDS:
            Game(*record.start).hcp()
    except UserError as error:
        reject(name, "puzzle", f"{place}: training files cannot hold its start: {error}")
        return False
    return True


def _samples_of(source: Source, reject: Reject) -> Iterator[Samples]:
    if source.kind == "hcp":
        reject(source.name, "no_result", "holds positions alone, with no move to learn")
    elif source.kind in ("hcpe3", "cache"):
        for parts in _sound_parts(source, reject):
            yield Samples.of(*game_samples((game, 1, ()) for game in parts))
    elif source.kind == "pack":
        packed = training_games(source, reject)
        while taken := list(islice(packed, 256)):
            yield Samples.of(*game_samples((game, number or 1, ()) for game, number in taken))
    elif source.kind in BINARY_KINDS:
        for run in map(b"".join, _sound_parts(source, reject)):
            yield _psv_samples(run) if source.kind == "psv" else Samples.of(*hcpe_samples(run))
    else:
        games = (
            record
            for line, record in text_records(source, reject)
            if is_trainable(source.name, f"line {line}", record, reject)
        )
        while some := [(x.hcpe3(), x.first_number, x.level_plies) for x in islice(games, 256)]:
            samples = Samples.of(*game_samples(some))
            positions = samples.positions.copy()
            positions["marks"] |= FROM_RECORD | FROM_REVIEW * is_review(source.name)
            yield Samples(positions, samples.candidates)


def _psv_samples(records: bytes) -> Samples:
    samples = Samples.of(*hcpe_samples(psv_to_hcpe(records)))
    positions = samples.positions.copy()
    positions["move_number"] = np.frombuffer(records, _PSV_NUMBER)["move_number"]
    return Samples(positions, samples.candidates)


def _refuse_with_advice(name: str, reason: str, detail: str) -> None:
    advice = "; `dlshogi-py convert` to an .hcpe3 file leaves such input out"
    refuse(name, reason, detail + advice * (reason in ("no_result", "puzzle")))


def iter_samples(path: Path, reject: Reject = _refuse_with_advice) -> Iterator[tuple[str, Samples]]:
    """Those that have a move to learn, each part after the name of its file."""
    for source in identified_sources(path, reject):
        for part in _samples_of(source, reject):
            has_move = part.positions["count"] > 0
            for _ in range(len(part) - has_move.sum()):
                reject(source.name, "no_move", "a position has no move; `relabel` gives it one")
            yield source.name, Samples(part.positions[has_move], part.candidates)


def read_samples(paths: Sequence[Path]) -> Samples:
    """All of them in memory, each record once. Any fault is an error."""
    parts: list[Samples] = []
    total, files, skips = 0, find_files(paths, refuse), Skips()

    def reject(name: str, reason: str, detail: str) -> None:
        (skips if reason == "no_move" else _refuse_with_advice)(name, reason, detail)

    for index, path in enumerate(files):
        progress("reading data", index, len(files))
        for _, of_one_file in groupby(iter_samples(path, reject), itemgetter(0)):
            first, before = len(parts), total
            for _, part in of_one_file:
                parts.append(part)
                if (total := total + len(part)) > MAX_SAMPLES:
                    raise UserError(
                        f"{path}: the data is over the limit of {MAX_SAMPLES:,} positions"
                    )
            if total - before >= OWN_SPAN and all(
                (x.positions["marks"] & 1).all() for x in parts[first:]
            ):
                for part in parts[first:]:  # nobody ever wins, so these are no draws
                    part.positions["marks"] |= POINTS
    progress("reading data", len(files), len(files))
    if total == 0:
        raise UserError(f"no position with a move to learn in {', '.join(map(str, paths))}")
    samples = Samples.join(parts)
    games, repeats = repeated_games([samples])
    if skips.counts:
        notify(f"left out, since they have no move: {skips.counts.total():,} positions")
    if games:
        notify(f"left out, since they repeat another record: {games:,} games")
    return Samples(np.delete(samples.positions, repeats), samples.candidates) if games else samples


def iter_positions(path: Path) -> Iterator[NDArray[np.uint8]]:
    """The positions in a file or a folder, as [n, 32] arrays of hcps. Any fault is an error."""
    for source in (
        s for file in find_files([path], refuse) for s in identified_sources(file, refuse)
    ):
        if source.kind == "hcp":
            for runs in _sound_parts(source, refuse):
                yield np.frombuffer(b"".join(runs), np.uint8).reshape(-1, 32)
        elif source.kind in BINARY_KINDS:
            yield from (part.positions["hcp"] for part in _samples_of(source, refuse))
        else:
            games = _text_positions(source)
            while some := list(islice(games, 256)):
                yield np.concatenate(some)


def _text_positions(source: Source) -> Iterator[NDArray[np.uint8]]:
    """Those before each move, or the start if there is no move. A game needs no result."""
    for line, record in text_records(source, refuse):
        has_hcp(source.name, f"line {line}", record, _refuse_with_advice)
        if record.length:
            yield Samples.of(*game_samples([(record.hcpe3(), 1, ())])).positions["hcp"]
        else:
            yield np.frombuffer(Game(*record.start).hcp(), np.uint8).reshape(1, 32)
