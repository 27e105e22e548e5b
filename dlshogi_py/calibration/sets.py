"""Draws calibration positions from files of any size, in bounded memory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.readers import iter_positions
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress


def draw_positions(paths: Sequence[Path], count: int, seed: int) -> NDArray[np.uint8]:
    """Up to `count` different hcps, in random order.

    Every position in the files is equally likely, so openings, middle games and endings come in
    the shares in which they are played.
    """
    generator = np.random.default_rng(seed)
    kept = np.empty((0, 32), np.uint8)
    tickets = np.empty(0)
    for index, path in enumerate(paths):
        progress("reading positions", index, len(paths))
        for hcps in iter_positions(path):
            drawn = generator.random(len(hcps))
            lucky = drawn < (tickets[-1] if len(tickets) == count else 1)
            kept, tickets = np.r_[kept, hcps[lucky]], np.r_[tickets, drawn[lucky]]
            order = np.argsort(tickets)
            first_seen = np.unique(kept[order], axis=0, return_index=True)[1]
            order = order[np.sort(first_seen)[:count]]
            kept, tickets = kept[order], tickets[order]
    progress("reading positions", len(paths), len(paths))
    if len(kept) == 0:
        raise UserError(f"no position to calibrate on in {', '.join(map(str, paths))}")
    return kept
