"""The samples that a network learns from: which of the stored ones, and on what scales."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.decode import Decoder
from dlshogi_py.data.repeats import Indices, games_among, repeated_games
from dlshogi_py.data.samples import SCORE_SCALE, Samples
from dlshogi_py.data.scale import Scale, fit_scales
from dlshogi_py.data.skips import SHOWN
from dlshogi_py.data.store import open_stored
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify


class Dataset:
    def __init__(self, inputs: Sequence[Path]) -> None:
        self.parts, self.skipped = open_stored(inputs)
        self.samples = [part.samples for part in self.parts]
        self.width = max(part.width for part in self.parts)
        self.digest = hashlib.sha256("".join(x.digest for x in self.parts).encode()).hexdigest()
        self._spans = [x for part in self.parts for x in part.spans]
        self._fits = fit_scales(self._spans)
        self._left_out = self._kept_before = np.empty(0, np.int64)
        self._leave_out("duplicate", "repeat another record", *repeated_games(self.samples))

    def __len__(self) -> int:
        return sum(map(len, self.samples)) - len(self._left_out)

    def leave_out_tests(self, tests: "Dataset") -> None:
        found = games_among(self.samples, tests.samples)
        self._leave_out("test_game", "are also in the test data", *found)
        if not len(self):
            raise UserError(
                "every game is also in the test data, so none is left to learn from; "
                "`dlshogi-py convert` with --test-output keeps some apart"
            )

    def _leave_out(self, reason: str, why: str, games: int, indices: Indices) -> None:
        if games:
            self.skipped[reason] = games
            notify(f"left out, since they {why}: {games:,} games, {len(indices):,} positions")
            self._left_out = np.union1d(self._left_out, indices)
            self._kept_before = self._left_out - np.arange(len(self._left_out))

    def stored_indices(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where the decoder finds those samples, since it also has the ones that are left out."""
        return indices + np.searchsorted(self._kept_before, indices, "right")

    @property
    def scales(self) -> dict[str, float]:
        """Of each source of scores."""
        return dict(self._fits)

    @property
    def mean_scale(self) -> float:
        mean = np.average([fit for _, fit in self._fits], weights=[x.count for x in self._spans])
        return self._fits[0][1] if len(set(self.scales.values())) == 1 else float(mean)

    def tell_of_labels(self, *, fitted: bool) -> None:
        notes = [
            f"{x.name} has no game that was won, so its results count as unknown"
            for x in self._spans
            if not x.has_results
        ]
        if fitted and set(self.scales.values()) != {SCORE_SCALE}:
            notes += [
                f"scores in {name} are on the scale {x:.0f}" for name, x in self.scales.items()
            ]
        for note in notes[:SHOWN]:
            notify(note)

    def decoder(self, hand_planes: int, temperature: float = 1, scale: float = 0) -> Decoder:
        """With a `scale` of 0, each source has its own."""
        pieces = []
        for part in self.parts:
            ends = np.cumsum([span.count for span in part.spans])[:-1]
            pieces += [
                Samples(x, part.samples.candidates) for x in np.split(part.samples.positions, ends)
            ]
        scales = [
            Scale(scale or fit, scale or SCORE_SCALE, span.has_results)
            for span, (_, fit) in zip(self._spans, self._fits, strict=True)
        ]
        return Decoder(pieces, scales, hand_planes, temperature)
