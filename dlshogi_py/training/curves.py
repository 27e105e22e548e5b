"""A run's curves, as metrics.csv and as TensorBoard's event files."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import read_bytes, write_whole
from dlshogi_py.util.notes import notify

_COLUMNS = (
    *("samples", "policy_loss", "value_loss", "learning_rate", "samples_per_second"),
    *("test_policy_accuracy", "test_value_accuracy", "test_policy_loss", "test_value_loss"),
)
_MAX_BYTES = 1 << 30


class CsvLog:
    """A file that cannot be written, as when a spreadsheet has it open, never stops a run."""

    def __init__(self, folder: Path, samples: int) -> None:
        self._path = folder / "metrics.csv"
        self._rows: list[dict[str, object]] = []
        self._has_failed = False
        try:
            lines = read_bytes(self._path, _MAX_BYTES).splitlines() if self._path.exists() else []
            # What an interrupted run wrote after its last checkpoint is superseded.
            kept = [line for line in lines[1:] if _samples(line) <= samples]
            write_whole(self._path, b"\r\n".join([",".join(_COLUMNS).encode(), *kept, b""]))
        except UserError as error:
            self._tell(str(error))

    def record(self, samples: int, values: Mapping[str, float]) -> None:
        self._rows.append({"samples": samples} | {name: f"{x:.6g}" for name, x in values.items()})
        try:
            with self._path.open("a", newline="", encoding="ascii") as stream:
                csv.DictWriter(stream, _COLUMNS).writerows(self._rows)
            self._rows.clear()
        except OSError as error:
            self._tell(f"cannot write {self._path}: {first_line(error)}")

    def _tell(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            notify(f"{cause}; its rows wait until it can be written")


def _samples(line: bytes) -> int:
    first = line.split(b",")[0]
    return int(first) if first.isdigit() else 0


class TensorBoardLog:
    """Steps are counted in samples, so that runs with different batches line up."""

    def __init__(self, folder: Path, samples: int) -> None:
        self._writer: Any = None
        try:
            from torch.utils.tensorboard import SummaryWriter

            # What an interrupted run wrote after its last checkpoint is superseded.
            self._writer = SummaryWriter(folder / "tensorboard", purge_step=samples + 1)
        except (ImportError, OSError) as error:
            notify(f"no TensorBoard curves: {first_line(error)}")

    def record(self, samples: int, values: Mapping[str, float]) -> None:
        for name, value in values.items() if self._writer else ():
            tag = name.replace("test_", "test/") if name.startswith("test_") else f"train/{name}"
            self._writer.add_scalar(tag, value, samples)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
