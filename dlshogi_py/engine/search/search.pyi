from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.rules.game import Game

MIN_BYTES: int
BAD_OUTPUTS: str

class Search:
    """Any thread may call anything at any time, but `begin` needs no batch to be in flight."""

    def __init__(self, size: int, cache: Cache | None = None) -> None:
        """`size` is the tree's budget in bytes."""

    def begin(
        self, game: Game, settings: SearchSettings, playouts: int = 0, reuse: bool = True
    ) -> None:
        """Start on `game`, for exactly `playouts` new playouts, or with 0 for no limit."""

    def gather(self, batch: Batch, size: int, at_once: int = 1) -> int:
        """Fill up to `size` rows and return how many. Some playouts finish without a row.

        `at_once` descents are made each time that the tree's lock is taken.
        """

    def apply(self, batch: Batch) -> None: ...
    def abandon(self, batch: Batch) -> None:
        """Take back a batch that the evaluator failed on."""

    def halt(self) -> None: ...
    @property
    def finished(self) -> bool:
        """No more playouts will start: halted, at the limit, or every move's result is known."""

    @property
    def playouts(self) -> int: ...
