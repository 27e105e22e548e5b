"""What a back end is asked for."""

import os
from dataclasses import dataclass


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Request:
    """Sizes of 0 leave the choice to the back end."""

    backend: str = "auto"
    precision: str = "auto"
    batch_size: int = 0
    lanes: int = 0  # search threads, for each GPU if there are any
    threads: int = 0  # CPU cores in all
    devices: tuple[int, ...] = (0,)
    compile: bool = False  # whether the torch back end uses torch.compile
    cpu_only: bool = False  # whether `auto` leaves the GPUs out, as after losing one

    @property
    def cores(self) -> int:
        return self.threads or available_cores()
