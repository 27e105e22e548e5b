"""How far one network's outputs are from another's, as a search would see them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.game import Game, hcp_setup
from dlshogi_py.util.errors import UserError

Outputs = tuple[NDArray[np.float32], NDArray[np.float32]]  # logits [n, 2187], win rates [n]


@dataclass(frozen=True)
class Errors:
    """Policy figures are over legal moves. Win-rate errors are from 0 to 1."""

    positions: int
    best_move_agreement: float
    policy_kl: float
    value_error_mean: float
    value_error_p99: float
    value_error_max: float

    def __str__(self) -> str:
        return f"policy KL {self.policy_kl:.2g}, same best move {self.best_move_agreement:.0%}"


def legal_labels(hcps: NDArray[np.uint8]) -> NDArray[np.bool_]:
    legal = np.zeros((len(hcps), LABELS), np.bool_)
    for row, hcp in zip(legal, hcps, strict=True):
        game = Game(*hcp_setup(hcp.tobytes()))
        # A mated position gets one label, so that its policy error is 0 and not undefined.
        row[[game.label(move) for move in game.legal_moves()] or [0]] = True
    return legal


def log_softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def measure_errors(reference: Outputs, other: Outputs, legal: NDArray[np.bool_]) -> Errors:
    p, q = (log_softmax(np.where(legal, x.astype("f8"), -1e9)) for x, _ in (reference, other))
    gaps = np.abs(reference[1] - other[1])
    return Errors(
        positions=len(legal),
        best_move_agreement=float(np.mean(p.argmax(axis=1) == q.argmax(axis=1))),
        policy_kl=float((np.exp(p) * (p - q)).sum(axis=1).mean()),
        value_error_mean=float(gaps.mean()),
        value_error_p99=float(np.percentile(gaps, 99)),
        value_error_max=float(gaps.max()),
    )


def check_win_rates(outputs: Outputs) -> None:
    """Of the model itself, as ONNX Runtime computes it. The margin allows for rounding."""
    if (np.abs(outputs[1] - 0.5) > 0.501).any():
        raise UserError("the model gives a win rate outside 0 to 1; export it with a final sigmoid")
