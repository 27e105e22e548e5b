"""`match`: plays the games that its folder lacks, several at a time."""

import dataclasses
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from dlshogi_py import run_folder as files
from dlshogi_py.arena.csa import csa_record
from dlshogi_py.arena.game_files import game_path, saved_games, summary_comment
from dlshogi_py.arena.match_play import Fixture, MatchWorker, model_of
from dlshogi_py.arena.openings import MAX_BYTES, make_openings, read_openings
from dlshogi_py.arena.referee import GameRules, Referee
from dlshogi_py.arena.standings import GameSummary, Standings
from dlshogi_py.arena.stats import Sprt
from dlshogi_py.engine.options import MAX_INI_BYTES
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes, write_whole
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.jobs.ray_pool import Needs, RayPool, model_files
from dlshogi_py.jobs.workers import LocalPool, WorkerPool
from dlshogi_py.progress import Progress, silent
from dlshogi_py.recipes import check_range
from dlshogi_py.usi_client.managed_engine import own_cores
from dlshogi_py.usi_client.spec import EngineSpec

MAX_GAMES = 200_000
MAX_MOVE_LIMIT = 9999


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

    def check(self) -> None:
        check_range("games", self.games, 1, MAX_GAMES)
        check_range("the move limit", self.rules.max_moves, 1, MAX_MOVE_LIMIT)
        check_range("the grace", self.rules.grace, 0, 3600)
        check_range("the adjudication score", self.rules.adjudication, 0, 30_000)
        check_range("the timeout", self.patience, 0.1, 1_000_000)
        check_range("concurrency", self.concurrency, 1, 1024)

    def identity(self) -> dict[str, Any]:
        """A file of openings counts by its content, wherever it has moved."""
        path, openings = self.openings, None
        if path is not None:
            content = os.fsencode(path.name) if path.is_dir() else read_bytes(path, MAX_BYTES)
            openings = hashlib.sha256(content).hexdigest()
        return dataclasses.asdict(self) | {"openings": openings}


def share_cores(cores: Sequence[int], tables: int, pondering: bool) -> list[list[Sequence[int]]]:
    """For each game, each engine's cores. They take turns on the same ones unless pondering."""
    parts = tables * (2 if pondering else 1)
    if parts > len(cores):
        raise UserError(f"{tables} games at a time need {parts} cores, and there are {len(cores)}")
    size = len(cores) // parts
    runs = [cores[start * size :][:size] for start in range(parts)]
    return [runs[2 * i : 2 * i + 2] if pondering else [runs[i]] * 2 for i in range(tables)]


@dataclass(frozen=True)
class Cluster:
    address: str
    games: int = 0  # at a time; 0 is as many as fit


def run_match(
    settings: MatchSettings,
    folder: Path,
    progress: Progress = silent,
    notify: Callable[[str], None] = lambda _: None,
    cluster: Cluster | None = None,
) -> tuple[dict[str, Any], Standings]:
    settings.check()
    pondering = any(engine.ponder for engine in settings.engines)
    if cluster is None:
        shares = share_cores(own_cores(), settings.concurrency, pondering)

        def hire(fixture: Fixture) -> WorkerPool[Referee]:
            return LocalPool(MatchWorker(fixture, shares, {}, pinned=True), reserve=0)

    else:

        def hire(fixture: Fixture) -> WorkerPool[Referee]:
            return _ray_pool(fixture, cluster, pondering, notify)

    with files.sole_use(folder), closing(_Match(settings, folder, hire, progress, notify)) as match:
        result = match.run()
        files.write_json(folder / "result.json", result)
    return result, match.standings


def _ray_pool(
    fixture: Fixture, cluster: Cluster, pondering: bool, notify: Callable[[str], None]
) -> WorkerPool[Referee]:
    """A game gets a core, or as many as an engine's Threads; and a GPU if ours may want one."""
    options = [{n.lower(): x for n, x in engine.options.items()} for engine in fixture.engines]
    threads = (
        max(int(x) if (x := own.get("threads", "")).isdecimal() else 1 for own in options) or 1
    )
    gpu = any(
        not engine.program and own.get("backend", "auto") in GPU_BACKENDS
        for engine, own in zip(fixture.engines, options, strict=True)
    )
    make = partial(MatchWorker, fixture, [[range(threads)] * 2], pinned=False)
    models = model_files(filter(None, map(model_of, fixture.engines)))
    needs = Needs(threads * (1 + pondering), gpu, cluster.games)
    return RayPool(cluster.address, make, models, needs, notify, reserve=0)


def _essence(runs: str) -> str:
    """A model's path depends on the machine, and the instruction set on the release too."""
    return re.sub(r"model .* \(sha256| with AVX[-\d]+", "", runs)


def _ini_digest(engine: EngineSpec) -> str | None:
    model = model_of(engine)
    if model is None or not (ini := Path(f"{model}.ini")).is_file():
        return None
    return hashlib.sha256(read_bytes(ini, MAX_INI_BYTES)).hexdigest()


class _Match:
    def __init__(
        self,
        settings: MatchSettings,
        folder: Path,
        hire: Callable[[Fixture], WorkerPool[Referee]],
        progress: Progress,
        notify: Callable[[str], None],
    ) -> None:
        self._settings, self._folder, self._hire = settings, folder, hire
        self._progress, self._notify = progress, notify
        self.standings = Standings(settings.sprt)
        self._fingerprints: dict[str, int] = {}
        self._pool: WorkerPool[Referee] | None = None
        self._names: list[str] = []

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def run(self) -> dict[str, Any]:
        settings, folder = self._settings, self._folder
        stored = files.begin_or_resume(folder / "match.json", settings.identity(), self._begin)
        engines, openings = stored["engines"], stored["openings"]
        self._names = [engine["name"] for engine in engines]
        if 2 * len(openings) < settings.games:
            self._notify(f"there are only {len(openings)} openings, so they will repeat")
        for game in saved_games(folder, settings.games):
            self._count(game)
        missing = [n for n in range(1, settings.games + 1) if n not in self.standings.games]
        share = None
        if missing and not self.standings.decision:
            pool, now = self._meet(openings)
            if [_essence(e["runs"]) for e in now] != [_essence(e["runs"]) for e in engines]:
                raise UserError(f"an engine no longer runs the model that it did in {folder}")
            self._hold_constants(stored)
            if self.standings.games:
                self._notify(f"going on from the {len(self.standings.games)} games in {folder}")
            if settings.games % 2:
                self._notify("the last game has no partner, so the Elo leaves it out")
            share = self._play_all(pool, missing)
        else:
            self._notify(
                f"no game was played: the match in {folder} is over, and its result is for the "
                "engines and models as they were then"
            )
        return {**self.standings.summary(), "engines": engines, "runner_cpu_share": share}

    def _begin(self) -> dict[str, Any]:
        settings, rules = self._settings, self._settings.rules
        if any(self._folder.glob("games/*")):
            raise UserError(f"{self._folder} has games but no match.json; choose another folder")
        pairs, seed = (settings.games + 1) // 2, settings.seed
        if settings.openings is None:
            openings = make_openings(pairs, seed, rules.max_moves, self._progress)
        else:
            openings = read_openings(settings.openings, pairs, seed, rules, self._notify)
        return {"engines": self._meet(openings)[1], "openings": openings}

    def _hold_constants(self, stored: dict[str, Any]) -> None:
        """A model's .ini changes its play, so it is fixed from the first game on."""
        now = [_ini_digest(engine) for engine in self._settings.engines]
        if self.standings.games and stored.get("ini_sha256", now) != now:
            raise UserError(
                f"a model's .ini has changed since the games in {self._folder} were played; "
                "put it back to go on with them, or choose another folder"
            )
        files.write_json(self._folder / "match.json", stored | {"ini_sha256": now})

    def _meet(self, openings: list[str]) -> tuple[WorkerPool[Referee], list[dict[str, str]]]:
        settings = self._settings
        self._progress("starting the engines", 0, 1)
        if self._pool is None:
            self._pool = self._hire(
                Fixture(settings.engines, settings.rules, settings.patience, openings)
            )
        self._pool.wait_for_a_worker()
        engines = json.loads(self._pool.runs[0])
        return self._pool, [
            {"name": f"{name} ({n})" if engines[0][0] == engines[1][0] else name, "runs": runs}
            for n, (name, runs) in enumerate(engines, 1)
        ]

    def _count(self, game: GameSummary) -> None:
        self._fingerprints.setdefault(game.fingerprint, game.number)
        self.standings.add(game)

    def _play_all(self, pool: WorkerPool[Referee], missing: list[int]) -> float:
        """Returns this process's share of the CPU time, taking engines to use all of theirs."""
        started, thinking = time.process_time(), 0.0
        try:
            # Only this thread saves, so a game cut short by Ctrl-C can never be taken for a crash.
            for finished in pool.work(takewhile(lambda _: not self.standings.decision, missing)):
                thinking += sum(sum(self._save(*game).seconds) for game in finished)
                self._progress(str(self.standings), len(self.standings.games), self._settings.games)
        except KeyboardInterrupt:
            self._notify(f"{len(self.standings.games)} games are saved; the same command goes on")
            raise
        spent = time.process_time() - started
        return spent / (spent + thinking or 1)

    def _save(self, number: int, referee: Referee) -> GameSummary:
        result, first_side = referee.result, 1 - number % 2
        assert result is not None
        # The last ply was made by the side that is not to move now.
        own = [referee.plies[::-1][int(side == referee.side) :: 2] for side in (0, 1)]
        first, second = own[first_side], own[1 - first_side]
        summary = GameSummary(
            number,
            1 if result.winner is None else 2 * (result.winner == first_side),
            result.reason,
            hashlib.sha256(referee.board.usi().encode()).hexdigest()[:16],
            (round(sum(p.seconds for p in first), 3), round(sum(p.seconds for p in second), 3)),
            (sum(p.nodes for p in first), sum(p.nodes for p in second)),
        )
        comments = [summary_comment(summary)]
        if summary.fingerprint in self._fingerprints:
            comments.append(f"a duplicate of game {self._fingerprints[summary.fingerprint]}")
        names = self._names[::-1] if first_side else self._names
        record = csa_record(referee, names, f"game {number}", comments)
        write_whole(game_path(self._folder, number), record)
        self._count(summary)
        return summary
