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


class Standings:
    def __init__(self, sprt: Sprt | None = None) -> None:
        self.games: dict[int, GameSummary] = {}
        self.pentanomial = [0] * 5
        self._sprt = sprt
        # The SPRT takes pairs in the order of their numbers, or short games would count first.
        # Once it has decided, later pairs do not change it.
        self._tested = [0] * 5
        self.decision: str | None = None

    def add(self, game: GameSummary) -> None:
        self.games[game.number] = game
        if (points := self.pair_points((game.number - 1) // 2)) is not None:
            self.pentanomial[points] += 1
        while self._sprt and not self.decision:
            if (points := self.pair_points(sum(self._tested))) is None:
                break
            self._tested[points] += 1
            self.decision = self._sprt.decision(self._tested)

    def pair_points(self, pair: int) -> int | None:
        first, second = (self.games.get(2 * pair + n) for n in (1, 2))
        return first.half_points + second.half_points if first and second else None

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
            "duplicates": len(games) - len({game.fingerprint for game in games}),
            "duplicate_pairs": sum(
                game.fingerprint == self.games[game.number - 1].fingerprint
                for game in games
                if game.number % 2 == 0 and game.number - 1 in self.games
            ),
            "nps": [round(n / s) if n and s else None for n, s in zip(nodes, seconds, strict=True)],
        }
