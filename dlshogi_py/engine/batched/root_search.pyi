from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.rules.game import Game

class RootSearch:
    def __init__(
        self,
        search: Search,
        gumbel: bool,
        considered: int,
        alpha: float,
        noise_share: float,
        early_stop: float = 0,
    ) -> None:
        """`considered` is for Gumbel's rule, and the rest for PUCT.

        That stops once an eighth of the playouts changes the visits' shares by a KL divergence
        of less than `early_stop`.
        """

    @property
    def search(self) -> Search: ...
    def begin(
        self, game: Game, settings: SearchSettings, playouts: int, noisy: bool, seed: int
    ) -> None:
        """`game` is not copied, and must stay as it is until the search is over."""

    def result(
        self, temperature: float, cutoff: float = 1
    ) -> tuple[int, float, list[tuple[int, int]]]:
        """The move to play, the mover's win rate, and the policy target as moves with visits.

        The move's own win rate is at most `cutoff` below the best.
        """
