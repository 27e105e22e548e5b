from collections.abc import Collection, Iterable

def hcpe_samples(records: bytes) -> tuple[bytes, bytes]:
    """A record with no move gives a sample with no candidate."""

def game_samples(games: Iterable[tuple[bytes, int, Collection[int]]]) -> tuple[bytes, bytes]:
    """Each hcpe3 game comes with the number of its first move, and the plies whose 0 is a score."""
