from collections.abc import Sequence

from dlshogi_py.engine.batched.root_search import RootSearch
from dlshogi_py.inference.evaluator import Slot

class GameBatch:
    def __init__(self, slot: Slot, roots: Sequence[RootSearch]) -> None: ...
    @property
    def count(self) -> int:
        """Rows that wait for the network."""

    def gather(self) -> list[int]:
        """Give each running search a row. Returns the indices of those that ended instead."""

    def apply(self) -> None: ...
