"""A run's curves, as TensorBoard's event files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dlshogi_py.errors import first_line


class TensorBoardLog:
    """Steps are counted in samples, so that runs with different batches line up."""

    def __init__(self, folder: Path, samples: int, notify: Callable[[str], None]) -> None:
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
