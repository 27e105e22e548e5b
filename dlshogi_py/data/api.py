"""`Samples`: training positions and their targets as arrays. It needs no torch."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.batches import SampleBatch
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.rules.planes import HAND_PLANES, unpack_planes
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import StrPath, path_list
from dlshogi_py.util.notes import Notify, Progress, ignore, reporting

Arrays = dict[str, NDArray[Any]]
_MAX_ROWS = 200_000  # of 48 KB each


class Samples:
    """An index gives one sample; a slice or a list of indices gives them stacked."""

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath],
        *,
        progress: Progress | None = None,
        notify: Notify | None = None,
    ) -> None:
        self._paths = [path.absolute() for path in path_list("paths", paths)]
        with reporting(progress, notify):
            self._dataset = dataset = Dataset(self._paths)
            dataset.tell_of_labels(fitted=True)
        self._count, self._decoder = len(dataset), dataset.decoder(HAND_PLANES)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int | slice | Sequence[int] | NDArray[np.integer]) -> Arrays:
        if isinstance(index, str):
            raise UserError(f"take samples first and then a key, as in samples[:100][{index!r}]")
        if isinstance(index, slice):
            return self._rows(range(self._count)[index])
        if np.ndim(index) == 0:
            rows = self._rows([operator.index(index)])  # type: ignore[arg-type]
            return {name: array[0] for name, array in rows.items()}
        return self._rows(index)  # type: ignore[arg-type]

    def __getitems__(self, indices: Sequence[int]) -> list[Arrays]:
        """What torch's DataLoader asks for first, since a whole batch decodes faster."""
        rows = self._rows(indices)
        return [{name: array[i] for name, array in rows.items()} for i in range(len(indices))]

    def __reduce__(self) -> tuple[object, ...]:
        """A DataLoader's worker maps the same cache files, and is sent no copy of the data."""
        return _reopened, (self._paths, self._dataset.digest)

    def _rows(self, wanted: Sequence[int]) -> Arrays:
        if len(wanted) > _MAX_ROWS:
            raise UserError(f"take at most {_MAX_ROWS:,} samples at a time; each is 48 KB")
        given = np.asarray(wanted)
        if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
            raise TypeError("the indices of samples are whole numbers")
        indices = given.astype(np.int64)
        for index in indices[(indices < -self._count) | (indices >= self._count)]:
            raise IndexError(f"there is no sample {index}: there are {self._count:,}")
        indices[indices < 0] += self._count
        batch = SampleBatch.empty(len(indices), self._dataset.width)
        stored = self._dataset.stored_indices(indices)
        self._decoder.decode(stored, np.zeros(len(indices), np.uint8), batch)
        input1, input2 = unpack_planes(batch.packed)
        # With no NaN among them, so that a loss which mixes the two needs no special case.
        has_result, has_value = ~np.isnan(batch.result), ~np.isnan(batch.value)
        value = np.nan_to_num(batch.value, nan=0.5)
        return {
            **{"input1": input1, "input2": input2, "packed": batch.packed, "policy": batch.policy},
            **{"value": value, "result": np.where(has_result, batch.result, value)},
            **{"has_value": has_value, "has_result": has_result},
        }


def _reopened(paths: Sequence[Path], digest: str) -> Samples:
    samples = Samples(paths, notify=ignore)  # the first process has told of what was skipped
    if samples._dataset.digest != digest:
        raise UserError(f"{', '.join(map(str, paths))} has changed since these Samples were made")
    return samples
