MAX_MOVES_A_GAME: int

def psv_to_hcpe(records: bytes) -> bytes: ...
def game_positions(game: bytes, psv: bool, first_number: int) -> bytes:
    """A record for each position that has a target. A `first_number` of 0 is unknown."""

def moves_and_scores(plies: bytes) -> tuple[list[int], list[int]]:
    """Of an hcpe3 game without its header."""

def chosen_moves(plies: bytes) -> list[bool]:
    """For each move, whether its visits make it a target. Those of a random move do not."""

class Chain:
    """Joins positions that follow one another into hcpe3 games, each with its first move number.

    A position with no move becomes a game whose one move is 0. No file may hold such a game.
    """

    def __init__(self, psv: bool) -> None: ...
    def feed(self, records: bytes) -> list[tuple[bytes, int]]: ...
    def finish(self) -> list[tuple[bytes, int]]: ...
