from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.direct import DirectRunner
from dlshogi_py.rules.game import Game

MIN_BYTES: int
BAD_OUTPUTS: str

class Search:
    """Any thread may call anything at any time, but `begin` needs no batch to be in flight."""

    def __init__(self, size: int, cache: Cache | None = None) -> None:
        """`size` is the tree's budget in bytes."""

    @property
    def game(self) -> Game:
        """At the root. Copy it before making a move."""

    def begin(
        self, game: Game, settings: SearchSettings, playouts: int = 0, reuse: bool = True
    ) -> None:
        """Start on `game`, for exactly `playouts` new playouts, or with 0 for no limit."""

    def gather(self, batch: Batch, size: int, full_at: float = 0, prefetch_step: int = 0) -> int:
        """Fill up to `size` rows and return how many. Some playouts finish without a row.

        Playouts take fewer rows while the root has fewer visits than `full_at`. Positions that
        are only for the cache then fill the rows up to a multiple of `prefetch_step`.
        """

    def apply(self, batch: Batch) -> None: ...
    def run(
        self,
        batch: Batch,
        runner: DirectRunner,
        batches: int,
        size: int,
        full_at: float = 0,
        least: int = 1,
    ) -> int:
        """Gather, evaluate and apply up to so many batches, and return their rows.

        `runner` must be that of the batch's slot. Playouts may take `least` rows in any tree.
        """

    def abandon(self, batch: Batch) -> None:
        """Take back a batch that the evaluator failed on."""

    def halt(self) -> None: ...
    @property
    def finished(self) -> bool:
        """No more playouts will start: halted, at the limit, or every move's result is known."""

    @property
    def playouts(self) -> int: ...
