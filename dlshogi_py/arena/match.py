"""`match`: plays the games that its folder lacks, several at a time."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from dlshogi_py import run_folder as files
from dlshogi_py.arena.csa import csa_record
from dlshogi_py.arena.game_files import game_path, option_comments, saved_games, summary_comment
from dlshogi_py.arena.match_engines import (
    changed_engine,
    check_ini_files_of_0_2,
    engine_entries,
    identities_of,
    on_stored_back_end,
)
from dlshogi_py.arena.match_play import GameWithOptions, MatchPlan, MatchWorker, model_of
from dlshogi_py.arena.openings import MAX_BYTES, make_openings, read_openings
from dlshogi_py.arena.referee import GameRules, Referee
from dlshogi_py.arena.releases import (
    Release,
    release_changes,
    stored_releases,
    with_this_release,
)
from dlshogi_py.arena.standings import GameSummary, Standings
from dlshogi_py.arena.stats import Sprt
from dlshogi_py.engine.identity import Identity
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes, write_whole
from dlshogi_py.jobs.gpu_sharing import backend_of, games_a_gpu, may_use_gpu, needs_gpu
from dlshogi_py.jobs.ray_pool import Needs, RayPool, model_files
from dlshogi_py.jobs.workers import Engines, EngineWatch, LocalPool, WorkerPool
from dlshogi_py.progress import Progress, silent
from dlshogi_py.recipes import check_range
from dlshogi_py.usi_client.managed_engine import own_cores
from dlshogi_py.usi_client.spec import EngineSpec, spec_differences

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
    log: bool = False  # keep what the engines are told and say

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
        identity: dict[str, Any] = dataclasses.asdict(self) | {"openings": openings}
        del identity["log"]  # it may change from one run to the next
        if self.sprt and not self.sprt.normalized:
            del identity["sprt"]["normalized"]  # which release 0.2 did not store
        return identity

    def draw_openings(self, progress: Progress, notify: Callable[[str], None]) -> list[str]:
        pairs = (self.games + 1) // 2
        if self.openings is None:
            return make_openings(pairs, self.seed, self.rules.max_moves, progress)
        return read_openings(self.openings, pairs, self.seed, self.rules, notify)


def more_openings(stored: dict[str, Any], draw: Callable[[], list[str]]) -> dict[str, Any]:
    """For a run that is extended. Each game that it had keeps its opening."""
    if 2 * len(stored["openings"]) < stored["settings"]["games"]:  # they repeat already
        return {}
    return {"openings": list(dict.fromkeys([*stored["openings"], *draw()]))}


def share_cores(cores: Sequence[int], games: int, pondering: bool) -> list[list[Sequence[int]]]:
    """For each game, each engine's cores. They take turns on the same ones unless pondering."""
    parts = games * (2 if pondering else 1)
    if parts > len(cores):
        raise UserError(f"{games} games at a time need {parts} cores, and there are {len(cores)}")
    size = len(cores) // parts
    runs = [cores[start * size :][:size] for start in range(parts)]
    return [runs[2 * i : 2 * i + 2] if pondering else [runs[i]] * 2 for i in range(games)]


@dataclass(frozen=True)
class Cluster:
    address: str
    games: int = 0  # at a time; 0 is as many as fit
    games_a_gpu: int = 0  # 0 is several under node limits, and one on a clock


def match_settings(
    engines: tuple[EngineSpec, EngineSpec], given: Mapping[str, Any]
) -> tuple[MatchSettings, Cluster | None]:
    """From the values of the command's flags."""
    cluster = None
    if given["ray"]:
        at_once = max(given["concurrency"] or 0, 0)
        cluster = Cluster(given["ray"], at_once, given["games_per_gpu"] or 0)
    elif given["games_per_gpu"]:
        raise UserError("--games-per-gpu is for --ray; on one machine, give --concurrency")
    settings = MatchSettings(
        engines,
        given["games"],
        GameRules(given["max_moves"], given["rule"], given["grace"] / 1000, given["adjudicate"]),
        given["openings"],
        given["seed"],
        1 if cluster or given["concurrency"] is None else given["concurrency"],
        given["timeout"],
        log=given["log"],
    )
    return settings, cluster


def run_match(
    settings: MatchSettings,
    folder: Path,
    progress: Progress = silent,
    notify: Callable[[str], None] = lambda _: None,
    cluster: Cluster | None = None,
    check: Callable[[Sequence[Identity]], None] | None = None,
) -> tuple[dict[str, Any], Standings]:
    """`check` sees the two engines before any of their games counts, and may refuse them.

    It takes the place of starting them, where the match is over and they need only be verified.
    """
    match = Match(settings, folder, progress, notify, cluster, check)
    return match.run(), match.standings


def _local_shares(settings: MatchSettings) -> list[list[Sequence[int]]]:
    pondering = any(engine.ponder for engine in settings.engines)
    return share_cores(own_cores(), settings.concurrency, pondering)


def _threads(engine: EngineSpec) -> int:
    text = engine.option("Threads") or ""
    return max(int(text), 1) if text.isdecimal() else 1


def cluster_needs(engines: Sequence[EngineSpec], cluster: Cluster) -> Needs:
    """One worker plays one game, on a core or on as many as an engine's Threads."""
    cores = max(map(_threads, engines)) * (2 if any(x.ponder for x in engines) else 1)
    backends = [backend_of(engine) for engine in engines if may_use_gpu(engine)]
    share = 1 / (cluster.games_a_gpu or games_a_gpu(engines)) if backends else 0.0
    return Needs(cores, share, cluster.games, any(map(needs_gpu, backends)))


class Match:
    """A subclass may choose each game's options, and draw its own conclusion from the results."""

    settings_file = "match.json"
    outputs: tuple[str, ...] = ("result.json",)
    extensible = True  # by a larger number of games

    def __init__(
        self,
        settings: MatchSettings,
        folder: Path,
        progress: Progress,
        notify: Callable[[str], None],
        cluster: Cluster | None,
        check: Callable[[Sequence[Identity]], None] | None = None,
    ) -> None:
        settings.check()
        if cluster is None:
            _local_shares(settings)  # too few cores are refused before the folder is made
        self.settings, self.folder, self._cluster, self._check = settings, folder, cluster, check
        self._path, self._progress, self._notify = folder / self.settings_file, progress, notify
        self.standings = Standings(settings.sprt)
        self.has_played = False  # a game in this run, as against an earlier one
        self._fingerprints: dict[str, int] = {}
        self._pool: WorkerPool[Referee] | None = None
        self._entries: list[dict[str, Any]] = []  # the engines, as stored
        self._releases: list[Release] = []

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def run(self) -> dict[str, Any]:
        with files.sole_use(self.folder), closing(self), self._extended():
            result = self.conclude(self._play_missing())
            files.write_json(self.folder / "result.json", result)
        return result

    def identity(self) -> dict[str, Any]:
        """What must not change when the run is resumed."""
        return self.settings.identity()

    def openings(self) -> list[str]:
        return self.settings.draw_openings(self._progress, self._notify)

    def next_game(self, number: int) -> int:
        return number

    def must_verify(self) -> bool:
        """Whether a run that is over starts its engines, to see that its result is still theirs."""
        return self._check is None

    def count(self, game: GameSummary) -> None:
        self._fingerprints.setdefault(game.fingerprint, game.number)
        self.standings.add(game)

    def status(self) -> str:
        return str(self.standings)

    def conclude(self, result: dict[str, Any]) -> dict[str, Any]:
        return result

    def _extended(self) -> AbstractContextManager[None]:
        if not self.extensible:
            return nullcontext()
        update = partial(more_openings, draw=self.openings)
        return files.extended(self._path, self.identity(), "games", update, lambda: self.has_played)

    def _play_missing(self) -> dict[str, Any]:
        settings, folder = self.settings, self.folder
        stored = files.begin_or_resume(self._path, self.identity(), self._begin, self.outputs)
        self._entries, openings = stored["engines"], stored["openings"]
        if 2 * len(openings) < settings.games:
            self._notify(f"there are too few openings ({len(openings)}), so they will repeat")
        for game in saved_games(folder, settings.games):
            self.count(game)
        missing = [n for n in range(1, settings.games + 1) if n not in self.standings.games]
        self._releases = stored_releases(stored, self._path) if self.standings.games else []
        share = None
        if missing and not self.standings.is_over:
            pool = self._pool_as_before(openings)
            self._record_engines(stored, pool.engines[0])
            self._record_release(stored, missing[0])
            watch = EngineWatch(self._check_worker, self._notify)
            watch.look(pool.engines)
            if self.standings.games:
                self._notify(f"going on from the {len(self.standings.games)} games in {folder}")
            if settings.games % 2:
                self._notify("the last game has no partner, so the Elo leaves it out")
            share = self._play_all(pool, missing, watch)
        else:
            if self.must_verify():
                self._verify(self._started_pool(openings).engines[0])
            if self._check:
                self._check(identities_of(self._entries, self._path))
            self._notify(f"no game was played: the run in {folder} is over")
        if self.standings.only_repeats and len(self.standings.games) < settings.games:
            self._notify(
                f"stopped after {len(self.standings.games)} games, since the engines only repeat "
                "earlier ones; give more openings, in a new folder"
            )
        return self.standings.summary() | {
            "engines": self._entries,
            "releases": self._releases,
            "differences": spec_differences(*settings.engines),
            "runner_cpu_share": share,
        }

    def _begin(self) -> dict[str, Any]:
        if any(self.folder.glob("games/*")):
            raise UserError(
                f"{self.folder} has games but no {self.settings_file}; choose another folder"
            )
        openings = self.openings()
        engines = self._started_pool(openings).engines[0]
        return {"engines": engine_entries(engines), "openings": openings}

    def _started_pool(self, openings: list[str]) -> WorkerPool[Referee]:
        self._progress("starting the engines", 0, 1)
        if self._pool is None:
            self._pool = self._new_pool(self.settings.engines, openings)
        self._pool.wait_for_a_worker()
        return self._pool

    def _pool_as_before(self, openings: list[str]) -> WorkerPool[Referee]:
        """If `auto` now chooses otherwise, the engines start again on what played the games."""
        pool, specs = self._started_pool(openings), self.settings.engines
        if self._cluster or not self.standings.games:
            return pool
        earlier = identities_of(self._entries, self._path)
        first, second = map(on_stored_back_end, specs, pool.engines[0], earlier)
        if (first, second) != specs:
            self._pool = None
            pool.close()
            self._pool = self._new_pool((first, second), openings)
        return self._started_pool(openings)

    def _new_pool(
        self, engines: tuple[EngineSpec, EngineSpec], openings: list[str]
    ) -> WorkerPool[Referee]:
        settings, cluster = self.settings, self._cluster
        plan = MatchPlan(engines, settings.rules, settings.patience, openings, settings.log)
        if cluster is None:
            return LocalPool(MatchWorker(plan, _local_shares(settings), {}, pinned=True), reserve=0)
        cores = range(max(map(_threads, engines)))  # only their number is used, for Threads
        make = partial(MatchWorker, plan, [[cores] * 2], pinned=False)
        models = model_files(filter(None, map(model_of, engines)))
        needs, games = cluster_needs(engines, cluster), settings.games - len(self.standings.games)
        return RayPool(cluster.address, make, models, needs, games, self._notify, reserve=0)

    def _record_engines(self, stored: dict[str, Any], engines: Engines) -> None:
        """Until a game has been saved the engines may change, and from then on they may not."""
        if self.standings.games:
            self._check_worker(engines)
            check_ini_files_of_0_2(stored, self.settings.engines, self.folder)
        if not self.standings.games or "identity" not in self._entries[0]:
            self._entries = engine_entries(engines)
            stored.pop("ini_sha256", None)
            stored["engines"] = self._entries
            files.write_json(self._path, stored)

    def _record_release(self, stored: dict[str, Any], next_game: int) -> None:
        earlier, self._releases = self._releases, with_this_release(self._releases, next_game)
        if self._releases != earlier:
            files.write_json(self._path, stored | {"releases": self._releases})
            for change in release_changes(self._releases[-2:]):
                self._notify(change)

    def _verify(self, engines: Engines) -> None:
        """No game will be played, so it does not matter what would compute them."""
        earlier = identities_of(self._entries, self._path)
        for entry, now, before in zip(self._entries, engines, earlier, strict=True):
            if change := now.model_change(before) if self._cluster else now.file_change(before):
                raise changed_engine(f"{entry['name']} {change}", self.folder)

    def _check_worker(self, engines: Engines) -> None:
        earlier = identities_of(self._entries, self._path)
        for entry, now, before in zip(self._entries, engines, earlier, strict=True):
            if change := now.change(before, any_device=self._cluster is not None):
                raise changed_engine(f"{entry['name']} {change}", self.folder)
        if self._check:
            self._check(engines)

    def _play_all(self, pool: WorkerPool[Referee], missing: list[int], watch: EngineWatch) -> float:
        """Returns this process's CPU time as a share of that plus the engines' thinking time."""
        started, thinking = time.process_time(), 0.0
        try:
            wanted = takewhile(lambda _: not self.standings.is_over, missing)
            # Only this thread saves, so a game cut short by Ctrl-C can never be taken for a crash.
            for finished in pool.work(map(self.next_game, wanted)):
                watch.look(pool.engines)
                self.has_played = True
                thinking += sum(sum(self._save(*game).seconds) for game in finished)
                self._progress(self.status(), len(self.standings.games), self.settings.games)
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
            int(number),
            1 if result.winner is None else 2 * (result.winner == first_side),
            result.reason,
            hashlib.sha256(referee.board.usi().encode()).hexdigest()[:16],
            (round(sum(p.seconds for p in first), 3), round(sum(p.seconds for p in second), 3)),
            (sum(p.nodes for p in first), sum(p.nodes for p in second)),
        )
        comments = [summary_comment(summary)]
        if isinstance(number, GameWithOptions):
            for engine, options in zip(("first", "second"), number.options, strict=True):
                comments += option_comments(engine, options)
        if summary.fingerprint in self._fingerprints:
            comments.append(f"a duplicate of game {self._fingerprints[summary.fingerprint]}")
        names = [entry["name"] for entry in self._entries][:: -1 if first_side else 1]
        record = csa_record(referee, names, f"game {number}", comments)
        if referee.log:
            log = referee.log.encode(errors="replace")
            write_whole(self.folder / "logs" / f"{number:05}.log", log)
        write_whole(game_path(self.folder, number), record)
        self.count(summary)
        return summary
