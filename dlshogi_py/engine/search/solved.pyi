from collections.abc import Sequence

from dlshogi_py.engine.search.search import Search

MAX_MATE_PLIES: int

def add_mate(search: Search, line: Sequence[int], plies: int) -> None:
    """The side to move after `line` mates in `plies`. A line that has been pruned is ignored."""
