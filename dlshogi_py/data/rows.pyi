from collections.abc import Callable, Sequence

TARGET: int  # among a label's marks: `train` would learn from the position

class Cutter:
    """Keeps the positions that the limits choose and that their file can hold. 0 is no limit."""

    def __init__(
        self, suffixes: Sequence[str], from_move: int = 0, to_move: int = 0, max_score: int = 0
    ) -> None:
        """`suffixes` are those of the output and, if there is one, of the test output."""

    def add(
        self,
        game: bytes,
        first_number: int,
        kind: str,
        for_tests: bool = False,
        with_last: bool = False,
    ) -> bool:
        """Returns whether it is time to `take`. A `first_number` of 0 is unknown.

        `kind` is the format that the game was read from. `with_last` adds the position after the
        last move, for a file of positions alone.
        """

    def take(self) -> tuple[bytes, bytes]:
        """The rows, and the score and marks of every position, whether it was kept or not."""

    @property
    def left_out(self) -> dict[str, int]: ...

def bare_row(name: bytes) -> bytes:
    """With any 32 bytes in place of a position, for counting different things of another kind."""

def encode(
    rows: bytes, for_tests: bool, suffix: str, other: Callable[[bytes, int], bytes]
) -> tuple[bytes, list[int]]:
    """The rows of one side as a file has them, and the size of each.

    For a format that is not dlshogi's, `other` is given a game of one move and that move's number.
    """

def first_rows(rows: bytes, wanted: int) -> tuple[bytes, int]:
    """As far as the last of `wanted` rows that are not for tests, and how many those are."""
