from typing import IO, Literal

class Sorter:
    """By position, equal positions come together, those for tests last, and otherwise as read.

    Different positions then come in a random order, which the seed decides.
    """

    def __init__(
        self,
        file: IO[bytes],
        order: Literal["position", "random", "input"],
        seed: int,
        run_bytes: int,
        wanted: int = 0,
    ) -> None:
        """With `wanted`, it may drop the rows that follow so many of those not for tests."""

    def add(self, rows: bytes) -> None: ...
    def take(self) -> bytes:
        """The next rows in order, or none at the end. No more may be added."""

    @property
    def size(self) -> int:
        """The bytes of all its rows, once `take` has been called."""
