"""What a match can be told, and how it shares out cores and clusters."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from dlshogi_py.arena.openings import MAX_BYTES, make_openings, read_openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.arena.stats import Sprt
from dlshogi_py.jobs.gpu_sharing import backend_of, games_a_gpu, may_use_gpu, needs_gpu
from dlshogi_py.jobs.ray_pool import Needs
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES
from dlshogi_py.usi_client.spec import EngineSpec, parse_limit, parse_spec
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes
from dlshogi_py.util.recipes import OneFile, between, check_choice, check_range

MAX_GAMES = 200_000
MoveLimit = Annotated[int, between(1, 9999)]


@dataclass(frozen=True)
class Cluster:
    address: str
    games: int = 0  # at a time; 0 is as many as fit
    games_a_gpu: int = 0  # 0 is several under node limits, and one on a clock

    def needs(self, engines: Sequence[EngineSpec]) -> Needs:
        """One worker plays one game, on a core or on as many as an engine's Threads."""
        cores = most_threads(engines) * (2 if any(x.ponder for x in engines) else 1)
        backends = [backend_of(engine) for engine in engines if may_use_gpu(engine)]
        share = 1 / (self.games_a_gpu or games_a_gpu(engines)) if backends else 0.0
        return Needs(cores, share, self.games, any(map(needs_gpu, backends)))


@dataclass(frozen=True)
class MatchSettings:
    engines: tuple[EngineSpec, EngineSpec]
    games: int
    rules: GameRules = dataclasses.field(default_factory=GameRules)
    openings: Path | None = None
    seed: int = 0
    concurrency: int = 1
    patience: float = 300.0  # seconds for a move under a node limit, or for `isready`
    sprt: Sprt | None = None
    # These two may change from one run to the next.
    log: bool = False  # keep what the engines are told and say
    cluster: Cluster | None = None

    def identity(self) -> dict[str, Any]:
        """A file of openings counts by its content, wherever it has moved."""
        path, openings = self.openings, None
        if path is not None:
            content = os.fsencode(path.name) if path.is_dir() else read_bytes(path, MAX_BYTES)
            openings = hashlib.sha256(content).hexdigest()
        fields = {k: v for k, v in dataclasses.asdict(self).items() if k not in ("log", "cluster")}
        return fields | {"openings": openings}

    def draw_openings(self) -> list[str]:
        pairs = (self.games + 1) // 2
        if self.openings is None:
            return make_openings(pairs, self.seed, self.rules.max_moves)
        return read_openings(self.openings, pairs, self.seed, self.rules)


@dataclass(frozen=True)
class MatchFlags:
    """Those of the commands and of `play_match`, in their units."""

    games: int = 0
    nodes: int = 0
    byoyomi: int = 0
    tc: str = ""
    ponder: bool = False
    openings: OneFile = ()
    seed: int = 0
    concurrency: Annotated[int, between(0, 1024)] = 0
    ray: str = ""
    games_per_gpu: Annotated[int, between(0, 64)] = 0
    max_moves: MoveLimit = 320
    rule: str = DEFAULT_RULE
    adjudicate: Annotated[int, between(0, 30_000)] = 0
    grace: Annotated[int, between(0, 3_600_000)] = 100
    timeout: Annotated[float, between(0.1, 1_000_000)] = 300.0
    log: bool = False
    alpha: float = 0.05
    beta: float = 0.05
    normalized: bool = False

    def engine(self, spec: str) -> EngineSpec:
        limit = parse_limit(self.nodes or None, self.byoyomi or None, self.tc or None)
        return parse_spec(spec, limit, self.ponder)

    def settings(
        self, engines: Sequence[EngineSpec], sprt: Sequence[float] | None = None
    ) -> MatchSettings:
        """For the first two `engines`."""
        check_range("games", self.games, 1, MAX_GAMES)
        check_choice("rule", self.rule, ENTERING_KING_RULES)
        if self.games_per_gpu and not self.ray:
            raise UserError("--games-per-gpu is for --ray; on one machine, give --concurrency")
        if self.normalized and not sprt:
            raise UserError("--normalized goes with --sprt")
        return MatchSettings(
            (engines[0], engines[1]),
            self.games,
            GameRules(self.max_moves, self.rule, self.grace / 1000, self.adjudicate),
            next(iter(self.openings), None),
            self.seed,
            1 if self.ray else self.concurrency or 1,
            self.timeout,
            Sprt(sprt[0], sprt[1], self.alpha, self.beta, self.normalized) if sprt else None,
            self.log,
            Cluster(self.ray, self.concurrency, self.games_per_gpu) if self.ray else None,
        )


def most_threads(engines: Sequence[EngineSpec]) -> int:
    return max(
        [1, *(int(x) for spec in engines if (x := spec.option("Threads") or "").isdecimal())]
    )


def share_cores(cores: Sequence[int], games: int, pondering: bool) -> list[list[Sequence[int]]]:
    """For each game, each engine's cores. They take turns on the same ones unless pondering."""
    parts = games * (2 if pondering else 1)
    if parts > len(cores):
        raise UserError(f"{games} games at a time need {parts} cores, and there are {len(cores)}")
    size = len(cores) // parts
    runs = [cores[start * size :][:size] for start in range(parts)]
    return [runs[2 * i : 2 * i + 2] if pondering else [runs[i]] * 2 for i in range(games)]
