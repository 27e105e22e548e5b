"""`convert` position by position: choosing, merging, shuffling and drawing, in little memory."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import IO, Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.compression import inner_suffix
from dlshogi_py.data.merging import Merger
from dlshogi_py.data.outputs import Put
from dlshogi_py.data.readers import BINARY_KINDS
from dlshogi_py.data.record import Record
from dlshogi_py.data.rows import TARGET, Cutter, encode, first_rows
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.data.scale import Span, add_span, fit_scales, join_small
from dlshogi_py.data.sorting import Sorter
from dlshogi_py.data.text.usi import position_text
from dlshogi_py.data.transcode import game_positions
from dlshogi_py.data.writers import TRAINING_FILES
from dlshogi_py.rules.game import hcp_setup
from dlshogi_py.rules.notation import format_sfen
from dlshogi_py.util.notes import notify, progress
from dlshogi_py.util.recipes import Seed, between

Order = Literal["position", "random", "input"]
_TASKS = {"position": "finding equal positions", "random": "shuffling", "input": "writing"}
RUN_BYTES = 64 << 20  # of rows that are sorted in memory
LABEL = np.dtype([("score", "<i2"), ("marks", "u1")])  # it mirrors the struct in rows.pyx
_LIKE_SCALES = 1.25  # the ratio within which one scale serves for several sources


@dataclass(frozen=True)
class PositionSettings:
    """0 is no limit."""

    from_move: Annotated[int, between(1, 65_535)] = 0
    to_move: Annotated[int, between(1, 65_535)] = 0
    max_score: Annotated[int, between(1, 32_768)] = 0
    unique: bool = False
    shuffle: bool = False
    sample: Annotated[int, between(1, 10**15)] = 0
    seed: Seed = 0

    @property
    def position_flags(self) -> list[str]:
        """Those in use."""
        names = ("from_move", "to_move", "max_score", "unique", "shuffle", "sample")
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name)]


class Intake:
    """Cuts games into rows for `receive`, and keeps what each source's scale is fitted to."""

    def __init__(self, cutter: Cutter, receive: Callable[[bytes, NDArray[np.void]], None]) -> None:
        """`receive` gets the rows that are kept, and the labels of all the positions."""
        self._cutter, self._receive, self._name = cutter, receive, ""
        self.spans: list[Span] = []

    def add(self, name: str, game: bytes, number: int, kind: str, *how: bool) -> None:
        """`how` is as in `Cutter.add`."""
        if name != self._name:
            self._pass_on()
            self._name = name
        if self._cutter.add(game, number, kind, *how):
            self._pass_on()

    def add_record(self, name: str, record: Record, *how: bool) -> None:
        number = record.start[3] if record.kind in BINARY_KINDS else record.first_number
        self.add(name, record.with_level_scores_as_1().hcpe3(), number, record.kind, *how)

    def finish(self) -> None:
        self._pass_on()
        join_small(self.spans)

    def _pass_on(self) -> None:
        rows, content = self._cutter.take()
        if content:
            labels = np.frombuffer(content, LABEL)
            add_span(self.spans, Span.of(self._name, of_targets(labels)))
            self._receive(rows, labels)


def of_targets(labels: NDArray[np.void]) -> NDArray[np.void]:
    """Without the scores that `train` never sees, so that scales come out as they do there."""
    labels = labels.copy()
    labels["score"][labels["marks"] & TARGET == 0] = 0
    return labels


def sorted_rows(sorter: Sorter, task: str) -> Iterator[bytes]:
    done = 0
    while rows := sorter.take():
        progress(task, done := done + len(rows), sorter.size)
        yield rows


class PositionWriter:
    """Rows go through up to three sorts: by position, at random, and back into their order."""

    def __init__(
        self, targets: Sequence[Path], puts: Sequence[Put], chosen: PositionSettings, scratch: Path
    ) -> None:
        """The second of `targets` and of `puts`, if there is one, is for the test games."""
        self._suffixes, self._puts = [inner_suffix(target) for target in targets], puts
        self._chosen, self._scratch, self._files = chosen, scratch, list[IO[bytes]]()
        self._cutter = Cutter(self._suffixes, chosen.from_move, chosen.to_move, chosen.max_score)
        self._merger = Merger(False)
        self._orders: list[Order] = []
        if chosen.unique or len(targets) > 1:
            self._orders.append("position")
        # Different positions are in a random order already.
        if (chosen.shuffle or chosen.sample) and not chosen.unique:
            self._orders.append("random")
        if self._orders and not chosen.shuffle:
            self._orders.append("input")
        self._sorter = self._new_sorter(self._orders[0]) if self._orders else None
        receive = self._sorter.add if self._sorter else self._write
        self.intake = Intake(self._cutter, lambda rows, _: receive(rows))
        self.written = [0] * len(targets)
        self.scales: dict[str, float] = {}  # of the sources whose scores were put on dlshogi's

    @property
    def left_out(self) -> dict[str, int]:
        later = {"merged": self._merger.merged, "also_in_training": self._merger.in_training}
        return self._cutter.left_out | {reason: n for reason, n in later.items() if n}

    def close(self) -> None:
        for file in self._files:
            file.close()

    def finish(self) -> None:
        self.intake.finish()
        fits = fit_scales(self.intake.spans)
        self._settle_scales(fits)
        sorter = self._sorter
        for order, following in zip_longest(self._orders, self._orders[1:]):
            assert sorter is not None
            stream = sorted_rows(sorter, _TASKS[order])
            if order == "position":
                stream = self._merged(stream, [scale for _, scale in fits])
            if self._chosen.sample and order == ("position" if self._chosen.unique else "random"):
                stream = self._drawn(stream)
            sorter = following and self._new_sorter(following)
            for rows in stream:
                sorter.add(rows) if sorter else self._write(rows)
            self._files.pop(0).close()  # which frees its part of the disk

    def _new_sorter(self, order: Order) -> Sorter:
        self._files.append(file := tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
        wanted = self._chosen.sample if order == "random" else 0
        return Sorter(file, order, self._chosen.seed, RUN_BYTES, wanted)

    def _settle_scales(self, fits: list[tuple[str, float]]) -> None:
        scored = [fit for fit, x in zip(fits, self.intake.spans, strict=True) if x.tally.any()]
        if not (scored and set(self._suffixes) & TRAINING_FILES.keys()):
            return
        low, high = (pick(scored, key=itemgetter(1)) for pick in (min, max))
        if self._chosen.unique:
            self.scales = {name: scale for name, scale in scored if scale != SCORE_SCALE}
        elif high[1] > _LIKE_SCALES * low[1]:
            notify(
                f"scores in {low[0]} are on the scale {low[1]:.0f}, and in {high[0]} on "
                f"{high[1]:.0f}; convert them apart, or add --unique, which puts them on one"
            )

    def _merged(self, stream: Iterator[bytes], scales: list[float]) -> Iterator[bytes]:
        ends = list(accumulate(span.count for span in self.intake.spans))
        fitted = [0 if scale == SCORE_SCALE else scale for scale in scales]
        self._merger = Merger(self._chosen.unique, ends, fitted)
        yield from map(self._merger.feed, stream)
        yield self._merger.finish()

    def _drawn(self, stream: Iterator[bytes]) -> Iterator[bytes]:
        """The test rows that come along are the same share of theirs."""
        wanted = self._chosen.sample
        for rows in stream:
            rows, taken = first_rows(rows, wanted)
            yield rows
            if not (wanted := wanted - taken):
                return
        if found := self._chosen.sample - wanted:
            notify(f"there are only {found:,} positions to draw, so all are written")

    def _write(self, rows: bytes) -> None:
        for side, (suffix, put) in enumerate(zip(self._suffixes, self._puts, strict=True)):
            other = _psv if suffix in TRAINING_FILES else _sfen_line
            content, sizes = encode(rows, side == 1, suffix, other)
            put(content, sizes)
            self.written[side] += len(sizes)


def _psv(game: bytes, number: int) -> bytes:
    return game_positions(game, True, number)


def _sfen_line(game: bytes, number: int) -> bytes:
    sfen = format_sfen((*hcp_setup(game[:32])[:3], number or 1))
    return f"{position_text(sfen, ())}\n".encode()
