from collections.abc import Sequence

class Merger:
    """Drops the test rows of a position that training has. With `merges`, averages equal rows."""

    def __init__(
        self, merges: bool, ends: Sequence[int] = (), scales: Sequence[float] = ()
    ) -> None:
        """A source is the places before its end. The scale of its scores is 0 if it is unknown."""

    def feed(self, rows: bytes) -> bytes: ...
    def finish(self) -> bytes: ...
    @property
    def different(self) -> int:
        """The positions so far, each counted once."""

    @property
    def merged(self) -> int:
        """The rows that went into an earlier one."""

    @property
    def in_training(self) -> int:
        """The test rows that were dropped."""
