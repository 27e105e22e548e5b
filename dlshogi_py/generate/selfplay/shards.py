"""A run's shards. Shard k has the games numbered from k times its size, in order.

Before a shard is renamed into place, the facts of its games go into a file in `.facts`. A shard is
believed only if its size agrees with that file, so no kill can leave the two out of step.
"""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from dlshogi_py.data.record import BLACK_WON, DRAW, WHITE_WON
from dlshogi_py.generate.selfplay.game_state import Facts, Played
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes, write_whole

_MAX_BYTES = 1 << 34
_MAX_REMEMBERED = 5_000_000  # games that a later one is compared with, to count duplicates


class Tally:
    def __init__(self) -> None:
        self.games = self.positions = self._size = self._duplicates = 0
        self._results, self._lengths = Counter[int](), Counter[int]()
        self._endings, self._resignations = Counter[str](), Counter[bool | None]()
        self._against_opponent = Counter[str]()
        self._seen: set[int] = set()

    def add(self, facts: Facts) -> None:
        self.games, self.positions = self.games + 1, self.positions + facts.positions
        self._size += facts.size
        self._results[facts.result] += 1
        self._lengths[facts.moves] += 1
        if facts.opponent:
            words = {DRAW: "drawn", facts.opponent: "lost"}
            self._against_opponent[words.get(facts.result, "won")] += 1
        self._endings[facts.ending] += 1
        self._resignations[facts.resignation_was_right] += 1
        self._duplicates += (key := int(facts.fingerprint, 16)) in self._seen
        if len(self._seen) < _MAX_REMEMBERED:
            self._seen.add(key)

    def summary(self) -> dict[str, Any]:
        checked = self._resignations[True] + self._resignations[False]
        return {
            "games": self.games,
            "positions": self.positions,
            "bytes": self._size,
            "black_wins": self._results[BLACK_WON],
            "white_wins": self._results[WHITE_WON],
            "draws": self._results[DRAW],
            "against_opponent": dict(self._against_opponent) or None,
            "shortest": min(self._lengths),
            "mean_length": sum(n * count for n, count in self._lengths.items()) / self.games,
            "longest": max(self._lengths),
            "endings": dict(self._endings.most_common()),
            "duplicates": self._duplicates,
            "resignations_checked": checked,
            "false_resignation_rate": self._resignations[False] / checked if checked else None,
        }


class Shards:
    def __init__(self, folder: Path, games: int, size: int) -> None:
        self._folder, self._games, self._size = folder, games, size
        self.tally = Tally()
        self.saved = 0  # games that are on disk
        self._held: dict[int, int] = {}  # for each shard on disk, its number of games
        self._waiting: dict[int, dict[int, Played]] = {}
        for path in sorted(folder.glob("games-*.hcpe3")):
            if path.stem[6:].isdecimal():
                self._read(int(path.stem[6:]))

    def missing(self) -> Iterator[int]:
        for shard, first in enumerate(range(0, self._games, self._size)):
            yield from range(first + self._held.get(shard, 0), min(first + self._size, self._games))

    def add(self, number: int, played: Played) -> None:
        shard = number // self._size
        self.tally.add(played.facts)
        waiting = self._waiting.setdefault(shard, {})
        waiting[number] = played
        held = self._held.get(shard, 0)
        if held + len(waiting) == min(self._size, self._games - shard * self._size):
            games = [game for _, game in sorted(self._waiting.pop(shard).items())]
            path, facts_path = self._paths(shard)
            # A run that is made longer fills its last shard up.
            earlier = (self._facts(shard), read_bytes(path, _MAX_BYTES)) if held else ([], b"")
            write_whole(facts_path, json.dumps(earlier[0] + [x.facts for x in games]).encode())
            write_whole(path, b"".join([earlier[1], *(game.hcpe3 for game in games)]))
            self._held[shard] = held + len(games)
            self.saved += len(games)

    def _paths(self, shard: int) -> tuple[Path, Path]:
        return (
            self._folder / f"games-{shard:06}.hcpe3",
            self._folder / ".facts" / f"{shard:06}.json",
        )

    def _facts(self, shard: int) -> list[Facts]:
        path, facts_path = self._paths(shard)
        try:
            facts = [Facts(*row) for row in json.loads(read_bytes(facts_path, _MAX_BYTES))]
            ends = list(accumulate(game.size for game in facts))
            return facts[: ends.index(path.stat().st_size) + 1]
        except (OSError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} has changed, or {facts_path} has; move the shard away to make it again"
            ) from error

    def _read(self, shard: int) -> None:
        facts = self._facts(shard)
        if shard * self._size + len(facts) > self._games:
            raise UserError(f"{self._folder} goes past game {self._games} already; raise --games")
        for game in facts:
            self.tally.add(game)
        self._held[shard] = len(facts)
        self.saved += len(facts)
