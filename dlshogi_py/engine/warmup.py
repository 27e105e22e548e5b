"""Tries a new evaluator on a known position, before any clock runs."""

import time
from collections.abc import Callable

import numpy as np

from dlshogi_py.errors import UserError
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.rules.board import Board, game_of

_LEAST_LEGAL_SHARE = 0.3  # an untrained network gives the 30 legal moves about 1%


def warm_up(evaluator: Evaluator, notify: Callable[[str], None]) -> float:
    """Run every slot, check the answer, and return the seconds that a row takes."""
    game = game_of(Board())
    slots = [slot for lane in evaluator.lanes for slot in lane]
    seconds = 0.0
    # The first run allocates, so the second is the one to time.
    for rows in (evaluator.batch_size, min(evaluator.batch_size, 4)):
        started = time.perf_counter()
        for slot in slots:
            slot.packed[:] = np.frombuffer(game.packed_features(evaluator.hand_planes), np.uint8)
            evaluator.submit(slot, rows)
        for slot in slots:
            evaluator.wait(slot)
        seconds = (time.perf_counter() - started) / rows

    model = evaluator.info.model
    if not all(np.isfinite(slot.policy[0]).all() and 0 <= slot.value[0] <= 1 for slot in slots):
        raise UserError(f"{model} gives NaN, or a win rate outside 0 to 1, for the start position")
    logits = slots[0].policy[0].astype(np.float32)
    weights = np.exp(logits - logits.max())
    share = weights[[game.label(move) for move in game.legal_moves()]].sum() / weights.sum()
    if share < _LEAST_LEGAL_SHARE:
        notify(
            f"warning: {model} gives the legal moves only {share:.0%} of its policy in the start "
            "position; it may be untrained, or made for other input planes"
        )
    return max(seconds, 1e-9)
