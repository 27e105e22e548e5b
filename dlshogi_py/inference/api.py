"""`Network` and `evaluate`: a network's raw answers, and its accuracy."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.decode import pack_hcps
from dlshogi_py.data.readers import read_samples
from dlshogi_py.data.samples import Samples
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.measure import Outputs, log_softmax
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import PACKED_BYTES
from dlshogi_py.util.errors import UserError, check_type
from dlshogi_py.util.files import StrPath, path_list
from dlshogi_py.util.notes import Notify, Progress, progress, reporting

_HCP_BYTES = 32
_MAX_POSITIONS = 2_000_000  # whose logits take 17 GB
Positions = Iterable[Board | bytes] | NDArray[np.uint8]
_CHUNK = 512


class Network:
    """Loads `model`, or the bundled network. Calls from several threads take turns."""

    def __init__(
        self,
        model: StrPath | None = None,
        backend: str = "auto",
        precision: str = "auto",
        *,
        threads: int = 0,
        progress: Progress | None = None,
        notify: Notify | None = None,
    ) -> None:
        check_type("model", "" if model is None else model, (str, os.PathLike), "a path")
        check_type("backend", backend, str, "text")
        check_type("precision", precision, str, "text")
        check_type("threads", threads, int, "a whole number")
        request = Request(backend, precision, threads=threads)
        with reporting(progress, notify):
            self._evaluator = load_evaluator(model, request)
        self._lock, self._closed = threading.Lock(), False

    @property
    def info(self) -> EvaluatorInfo:
        """What really runs: backend, device, precision, model and model_sha256."""
        return self._evaluator.info

    def evaluate(self, boards: Positions) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Logits [n, 2187] and the movers' win rates [n], for Boards, hcps or packed positions."""
        packed = _packed(boards, self._evaluator.hand_planes)
        with self._lock:
            if self._closed:
                raise UserError("the network is closed")
            return self._evaluator.run(packed)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._evaluator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _packed(boards: Positions, hand_planes: int) -> NDArray[np.uint8]:
    if isinstance(boards, Board | str | bytes) or not isinstance(boards, Iterable):
        raise UserError(f"evaluate takes a list of Boards, not a {type(boards).__name__}")
    if isinstance(boards, Mapping):
        raise UserError('evaluate takes positions; of samples, give their ["packed"]')
    array = np.asarray(boards) if hasattr(boards, "__array__") else None  # such as a tensor
    items = list(boards) if array is None or array.dtype == object else array
    if len(items) > _MAX_POSITIONS:
        raise UserError(
            f"evaluate at most {_MAX_POSITIONS:,} positions a call, for the logits' size"
        )
    if isinstance(items, list):
        packed = np.empty((len(items), PACKED_BYTES), np.uint8)
        rows = packed.reshape(-1).data
        for start, item in zip(range(0, len(rows), PACKED_BYTES), items, strict=True):
            if not isinstance(item, Board):
                check_type("a position", item, bytes, "a Board, or the bytes of an hcp")
                item = Board.from_hcp(item)
            rows[start : start + PACKED_BYTES] = game_of(item).packed_features(hand_planes)
        return packed
    if items.dtype != np.uint8 or items.shape[1:] not in ((_HCP_BYTES,), (PACKED_BYTES,)):
        raise UserError(
            f"an array of positions is uint8, [n, {_HCP_BYTES}] for hcps or [n, {PACKED_BYTES}] "
            f"packed, not {items.dtype} {list(items.shape)}"
        )
    if items.shape[1] == PACKED_BYTES:
        return items
    packed = np.empty((len(items), PACKED_BYTES), np.uint8)
    pack_hcps(np.ascontiguousarray(items), np.ones(len(items), np.intc), hand_planes, packed)
    return packed


def evaluate(
    data: StrPath | Sequence[StrPath],
    *,
    model: StrPath | None = None,
    backend: str = "auto",
    precision: str = "auto",
    progress: Progress | None = None,
    notify: Notify | None = None,
) -> dict[str, Any]:
    """How often a network names the move played in `data`, and the winner."""
    with reporting(progress, notify):
        samples = read_samples(path_list("data", data))
        with Network(model, backend, precision) as network:
            accuracy = measure_accuracy(network._evaluator, samples)
    return {"positions": len(samples), **accuracy, **dataclasses.asdict(network.info)}


class Runnable(Protocol):
    hand_planes: int

    def run(self, packed: NDArray[np.uint8]) -> Outputs: ...


def measure_accuracy(evaluator: Runnable, samples: Samples) -> dict[str, float | None]:
    """As dlshogi counts them: the best of all 2187 labels, and a draw as a win.

    The value's figures are of the positions whose result is known, and None if there are none.
    """
    sums, known = np.zeros(4), 0
    for start in range(0, len(samples), _CHUNK):
        indices = np.arange(start, min(start + _CHUNK, len(samples)), dtype=np.int64)
        batch = make_batch(samples, indices, hand_planes=evaluator.hand_planes)
        logits, win_rate = evaluator.run(batch.packed)
        policy = batch.policy
        has_result = ~np.isnan(batch.result)
        result, win_rate = batch.result[has_result], win_rate[has_result]
        known += len(result)
        safe = win_rate.astype(np.float64).clip(1e-7, 1 - 1e-7)
        sums += [
            np.sum(logits.argmax(axis=1) == policy.argmax(axis=1)),
            np.sum((win_rate >= 0.5) == (result >= 0.5)),
            -np.sum(policy * log_softmax(logits)),
            -np.sum(result * np.log(safe) + (1 - result) * np.log(1 - safe)),
        ]
        progress("evaluating", start + len(indices), len(samples))
    names = ("policy_accuracy", "value_accuracy", "policy_loss", "value_loss")
    counted = zip(names, sums.tolist(), (len(samples), known) * 2, strict=True)
    return {name: total / count if count else None for name, total, count in counted}
