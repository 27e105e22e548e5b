from collections.abc import Sequence

def hcpe_samples(records: bytes) -> tuple[bytes, bytes]: ...
def game_samples(
    games: list[bytes], first_numbers: Sequence[int] | None = None
) -> tuple[bytes, bytes]:
    """hcpe3 has no move numbers, so each game is counted from its `first_numbers`, or from 1."""
