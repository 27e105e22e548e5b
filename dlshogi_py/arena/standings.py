"""What the finished games add up to, from the first engine's side."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

from dlshogi_py.arena.referee import FAULTS
from dlshogi_py.arena.stats import Sprt, estimate, normalized_elo


@dataclass(frozen=True)
class GameSummary:
    """Games 1 and 2 are a pair, and so on. The first engine has Black in the odd ones."""

    number: int
    half_points: int  # the first engine's: 2 for a win
    reason: str
    fingerprint: str  # of its start and its moves
    seconds: tuple[float, float]  # each engine's thinking time
    nodes: tuple[int, int]


# So many pairs in a row that repeat earlier games show that the engines have no others to play.
_REPEATS_TO_STOP = 5


class Standings:
    """Pairs count in the order of their numbers, or short games would come first."""

    def __init__(self, sprt: Sprt | None = None) -> None:
        self.games: dict[int, GameSummary] = {}
        self.counted: list[tuple[GameSummary, GameSummary]] = []  # the pairs that are evidence
        self.pentanomial = [0] * 5
        self.repeated_pairs = self._repeats_in_a_row = 0
        self._seen: set[tuple[int, str, int]] = set()
        self._sprt = sprt
        self._tested = [0] * 5  # once the SPRT has decided, later pairs do not change it
        self.decision: str | None = None
        self.only_repeats = False

    @property
    def is_over(self) -> bool:
        return self.decision is not None or self.only_repeats

    def add(self, game: GameSummary) -> None:
        self.games[game.number] = game
        while True:
            before = 2 * (len(self.counted) + self.repeated_pairs)
            first, second = self.games.get(before + 1), self.games.get(before + 2)
            if first is None or second is None:
                return
            self._count(first, second)

    def _count(self, first: GameSummary, second: GameSummary) -> None:
        """A game that the same sides have played before shows nothing new, nor does its pair."""
        keys = {(x.number % 2, x.fingerprint, x.half_points) for x in (first, second)}
        if keys & self._seen:
            self.repeated_pairs += 1
            self._repeats_in_a_row += 1
            self.only_repeats |= self._repeats_in_a_row >= _REPEATS_TO_STOP
            return
        self._seen |= keys
        self._repeats_in_a_row = 0
        self.counted.append((first, second))
        self.pentanomial[first.half_points + second.half_points] += 1
        if self._sprt and not self.decision:
            self._tested = list(self.pentanomial)
            self.decision = self._sprt.decision(self._tested)

    def results(self) -> tuple[int, int, int]:
        counts = Counter(game.half_points for game in self.games.values())
        return counts[2], counts[1], counts[0]

    def __str__(self) -> str:
        text = "+{} ={} -{}".format(*self.results())
        if found := estimate(self.pentanomial):
            text += f", Elo {found.elo:+.0f} ({found.low:+.0f} to {found.high:+.0f})"
        if self._sprt:
            text += f", LLR {self._sprt.log_likelihood_ratio(self._tested):.2f}"
        return text

    def summary(self) -> dict[str, Any]:
        games, found = list(self.games.values()), estimate(self.pentanomial)
        faulty = [game for game in games if game.reason in FAULTS]
        seconds = [sum(game.seconds[engine] for game in games) for engine in (0, 1)]
        nodes = [sum(game.nodes[engine] for game in games) for engine in (0, 1)]
        return {
            "games": len(games),
            **dict(zip(("wins", "draws", "losses"), self.results(), strict=True)),
            "elo": found and found.elo,
            "elo_error": found and (found.high - found.low) / 2,
            "elo_interval": found and [found.low, found.high],
            "normalized_elo": normalized_elo(self.pentanomial),
            "los": found and found.superiority,
            "pentanomial": list(self.pentanomial),
            "sprt": self._sprt
            and dataclasses.asdict(self._sprt)
            | {
                "llr": self._sprt.log_likelihood_ratio(self._tested),
                "bounds": list(self._sprt.bounds),
                "accepted": self.decision,
            },
            "endings": dict(Counter(game.reason for game in games).most_common()),
            "faults": [
                dict(Counter(g.reason for g in faulty if g.half_points == n)) for n in (0, 2)
            ],
            "repeated_pairs": self.repeated_pairs,
            "only_repeats": self.only_repeats,
            "duplicates": len(games) - len({game.fingerprint for game in games}),
            "duplicate_pairs": sum(
                game.fingerprint == self.games[game.number - 1].fingerprint
                for game in games
                if game.number % 2 == 0 and game.number - 1 in self.games
            ),
            "nps": [round(n / s) if n and s else None for n, s in zip(nodes, seconds, strict=True)],
        }
