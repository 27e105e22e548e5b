"""`stats`: what a data set holds."""

import hashlib
import tempfile
from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.merging import Merger
from dlshogi_py.data.positions import LABEL, RUN_BYTES, Intake, of_targets, sorted_rows
from dlshogi_py.data.readers import (
    BINARY_KINDS,
    has_hcp,
    records_in,
    training_games,
    watched_sources,
)
from dlshogi_py.data.record import ending_of
from dlshogi_py.data.rows import TARGET, Cutter, bare_row
from dlshogi_py.data.samples import POINTS, SCORE_SCALE, WIN_RATE
from dlshogi_py.data.scale import Span, bin_rates, fit_scales
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sorting import Sorter
from dlshogi_py.data.sources import Source, find_files
from dlshogi_py.data.transcode import moves_and_scores
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import refuse_overwriting, whole_file

MARKED = "win rates"  # stands for a source's name, where the scores carry the mark of their scale
_RESULTS = ("draw", "black", "white")
_RATE_BINS = 10  # from a win rate of 0.5 to 1


def data_stats(inputs: Sequence[Path], plot: Path | None = None) -> dict[str, Any]:
    skips = Skips(tell=True)
    files = find_files(inputs, skips)
    if plot is None:
        return _counted(files, skips)
    if plot.suffix.lower() != ".png":
        raise UserError(f"{plot}: --plot takes the name of a .png file")
    for file in files:
        refuse_overwriting(file, plot)
    from dlshogi_py.data.stats_picture import draw_stats  # matplotlib is slow to import

    with whole_file(plot) as stream:
        draw_stats(result := _counted(files, skips), stream)
    return result | {"plot": str(plot)}


def _counted(files: Sequence[Path], skips: Skips) -> dict[str, Any]:
    try:
        with tempfile.TemporaryFile() as positions, tempfile.TemporaryFile() as games:
            census = _Census(positions, games)
            for source in watched_sources(files, skips, census.task):
                census.read(source, skips)
            result = census.result()
    except OSError as error:
        raise UserError(
            f"cannot write in {tempfile.gettempdir()}: {first_line(error)}; "
            "set TMPDIR to another folder"
        ) from error
    if not result["positions"]:
        raise UserError(f"there is no position: {[*skips.examples, 'the inputs hold no file'][0]}")
    skipped = {"skipped": dict(skips.counts), "skipped_examples": skips.examples}
    return {"files": len(files), **result, **skipped}


class _Census:
    def __init__(self, positions: IO[bytes], games: IO[bytes]) -> None:
        """The files are for sorting, which is how the different ones are counted."""
        self._positions, self._games = (
            Sorter(x, "position", 0, RUN_BYTES) for x in (positions, games)
        )
        self._intake = Intake(Cutter([".hcp"]), self._receive)
        self._counts: Counter[str] = Counter()
        self._kinds: Counter[tuple[int, int, str]] = Counter()  # by length, result and ending
        self._marked = Span.of(MARKED, np.empty(0, LABEL))

    def task(self) -> str:
        return f"reading: {self._counts['positions']:,} positions"

    def read(self, source: Source, skips: Skips) -> None:
        name, kind = source.name, str(source.kind)
        if kind in BINARY_KINDS and kind != "pack":  # only a `Record` has all of a pack's endings
            for game, number in training_games(source, skips):
                self._intake.add(name, game, number, kind)
                self._add_game(game, ending_of(game[34]))
        else:
            for place, record in records_in(source, skips):
                if has_hcp(name, place, record, skips):
                    self._intake.add_record(name, record)
                    self._add_game(record.hcpe3(), record.ending)

    def _add_game(self, game: bytes, ending: str) -> None:
        """A position with no move is none. Games of one move count only as repeated positions."""
        if any(game[36:38]):
            self._kinds[length := game[32] | game[33] << 8, game[34] & 3, ending] += 1
            if length > 1:
                moves = array("H", moves_and_scores(game[36:])[0]).tobytes()
                self._games.add(bare_row(hashlib.sha256(game[:32] + moves).digest()))

    def _receive(self, rows: bytes, labels: NDArray[np.void]) -> None:
        self._positions.add(rows)
        self._counts.update(
            positions=len(labels),
            with_target=int(np.count_nonzero(labels["marks"] & TARGET)),
            with_score=int(np.count_nonzero(labels["score"])),
            with_result=int(np.count_nonzero(labels["marks"] & POINTS != POINTS)),
        )
        marked = of_targets(labels[labels["marks"] & WIN_RATE > 0])
        marked["marks"] ^= WIN_RATE
        self._marked.extend(Span.of(MARKED, marked))

    def result(self) -> dict[str, Any]:
        self._intake.finish()
        lengths, endings = Counter[int](), Counter[str]()
        results = dict.fromkeys(("black", "white", "draw", "unknown"), 0)
        for (length, result, ending), count in self._kinds.items():
            lengths[length] += count
            endings[ending] += count
            results["unknown" if ending == "unfinished" else _RESULTS[result]] += count
        counts, unique = self._counts, _different(self._positions)
        sources = [*zip(self._intake.spans, fit_scales(self._intake.spans), strict=True)]
        sources.append((self._marked, (MARKED, SCORE_SCALE)))
        sources = [(span, fit) for span, fit in sources if span.has_results and span.tally.any()]
        return {
            "games": lengths.total(),
            "repeated_games": lengths.total() - lengths[1] - _different(self._games),
            "positions": counts["positions"],
            "unique_positions": unique,
            "repeated_positions": counts["positions"] - unique,
            **{name: counts[name] for name in ("with_target", "with_score", "with_result")},
            "results": results,
            "endings": dict(endings.most_common()),
            "lengths": _summary(lengths) if lengths else None,
            "score_scales": dict(fit for _, fit in sources),
            **_foretelling([(span, scale) for span, (_, scale) in sources]),
            "games_by_length": sorted(map(list, lengths.items())),
        }


def _different(sorter: Sorter) -> int:
    merger = Merger(False)
    for rows in sorted_rows(sorter, "counting repeats"):
        merger.feed(rows)
    return merger.different


def _summary(lengths: Counter[int]) -> dict[str, float]:
    values, counts = np.array(sorted(lengths.items())).T
    middle = np.searchsorted(counts.cumsum(), [(counts.sum() + 1) // 2, counts.sum() // 2 + 1])
    return {
        "shortest": int(values[0]),
        "median": float(values[middle].mean()),
        "mean": float(np.average(values, weights=counts)),
        "longest": int(values[-1]),
    }


def _foretelling(sources: Sequence[tuple[Span, float]]) -> dict[str, Any]:
    """How the side that a score favours fared, against the win rate that the score stands for."""
    sums, loss = np.zeros((3, _RATE_BINS)), 0.0  # positions, expected points, and points
    for span, scale in sources:
        rates, counts, points = (
            bin_rates(scale).clip(max=1 - 1e-9),
            span.tally[0],
            span.tally[1] / 2,
        )
        loss -= points @ np.log(rates) + (counts - points) @ np.log1p(-rates)
        bins = ((2 * rates - 1) * _RATE_BINS).astype(int)
        sums += [np.bincount(bins, x, _RATE_BINS) for x in (counts, counts * rates, points)]
    total = sums[0].sum()
    return {
        "leader_points": float(sums[2].sum() / total) if total else None,
        "value_loss": float(loss / total) if total else None,
        "positions_by_win_rate": [
            {"positions": int(count), "expected": expected / count, "actual": actual / count}
            for count, expected, actual in sums.T.tolist()
            if count
        ],
    }
