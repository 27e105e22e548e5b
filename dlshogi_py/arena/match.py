"""`match`: plays the games that its folder lacks, several at a time."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from dlshogi_py.arena import game_files
from dlshogi_py.arena import match_engines as players
from dlshogi_py.arena.match_play import MatchPlan, MatchWorker, model_of
from dlshogi_py.arena.match_settings import MatchSettings, most_threads, share_cores
from dlshogi_py.arena.referee import Referee
from dlshogi_py.arena.standings import GameSummary, Standings
from dlshogi_py.engine.identity import Identity
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.ray_pool import RayPool, model_files
from dlshogi_py.jobs.run_folder import RunFolder, Stored, stored_as, write_json
from dlshogi_py.jobs.tasks import Engines, LocalPool, Task, WorkerPool, run_tasks
from dlshogi_py.usi_client.managed_engine import own_cores
from dlshogi_py.usi_client.spec import EngineSpec, spec_differences
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import write_whole
from dlshogi_py.util.notes import notify, progress


def extend_openings(stored: Stored, had: int, draw: Callable[[], list[str]]) -> None:
    """For a run that `had` fewer games, each of which keeps its opening."""
    # If there were too few for those, they repeat already.
    if had < stored["settings"]["games"] and 2 * len(stored["openings"]) >= had:
        stored["openings"] = list(dict.fromkeys([*stored["openings"], *draw()]))


class Match:
    """A subclass may choose each game's options, and draw its own conclusion from the results."""

    settings_file = "match.json"
    outputs: tuple[str, ...] = ("result.json",)
    growing: tuple[str, ...] = ("games",)

    def __init__(
        self,
        settings: MatchSettings,
        folder: Path,
        check: Callable[[Sequence[Identity]], None] | None = None,
    ) -> None:
        """`check` sees the two engines before any of their games counts, and may refuse them."""
        self.settings, self.folder, self._check = settings, folder, check
        if settings.cluster is None:  # too few cores are refused before the folder is made
            pondering = any(engine.ponder for engine in settings.engines)
            self._shares = share_cores(own_cores(), settings.concurrency, pondering)
        # Whether a match that is over starts its engines, to see that its result is still theirs.
        self.verifies = check is None
        self.standings = Standings(settings.sprt)
        self._run = RunFolder(folder / self.settings_file, migrations.match)
        self._fingerprints: dict[str, int] = {}
        self._pool: WorkerPool[Referee] | None = None

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def run(self) -> dict[str, Any]:
        with self._run, closing(self):
            result = self.conclude(self._play_missing())
            write_json(self.folder / "result.json", result)
        return result

    def identity(self) -> dict[str, Any]:
        """What must not change when the run is resumed."""
        return self.settings.identity()

    def openings(self) -> list[str]:
        return self.settings.draw_openings()

    def next_game(self, number: int) -> int:
        return number

    def count(self, game: GameSummary) -> None:
        self._fingerprints.setdefault(game.fingerprint, game.number)
        self.standings.add(game)

    def status(self) -> str:
        return str(self.standings)

    def conclude(self, result: dict[str, Any]) -> dict[str, Any]:
        return result

    @property
    def _earlier(self) -> list[Identity]:
        entries = self._run.stored["engines"]
        return [stored_as(Identity, entry["identity"], self._run.path) for entry in entries]

    def _play_missing(self) -> dict[str, Any]:
        settings, standings, share = self.settings, self.standings, None
        had = self._run.settings.get("games", settings.games)
        stored = self._run.begin_or_resume(self.identity(), self._begin, self.outputs, self.growing)
        extend_openings(stored, had, self.openings)
        openings = stored["openings"]
        if 2 * len(openings) < settings.games:
            notify(f"there are too few openings ({len(openings)}), so they will repeat")
        for game in game_files.saved_games(self.folder, settings.games):
            self.count(game)
        missing = [n for n in range(1, settings.games + 1) if n not in standings.games]
        if missing and not standings.is_over:
            share = self._play_all(self._pool_as_before(openings), missing)
        else:
            if self.verifies:
                self._refuse_changes(self._started_pool(openings).engines[0], playing=False)
            if self._check:
                self._check(self._earlier)
            notify(f"no game is left to play in {self.folder}")
        if standings.only_repeats and len(standings.games) < settings.games:
            notify(
                f"stopped after {len(standings.games)} games, since the engines only repeat "
                "earlier ones; give more openings, in a new folder"
            )
        return standings.summary() | {
            "engines": stored["engines"],
            "releases": stored["releases"],
            "differences": spec_differences(*settings.engines),
            "runner_cpu_share": share,
        }

    def _begin(self) -> dict[str, Any]:
        if any(self.folder.glob("games/*")):
            raise UserError(
                f"{self.folder} has games but no {self.settings_file}; choose another folder"
            )
        engines = self._started_pool(openings := self.openings()).engines[0]
        return {"engines": players.engine_entries(engines), "openings": openings, "releases": []}

    def _started_pool(
        self, openings: list[str], engines: tuple[EngineSpec, EngineSpec] | None = None
    ) -> WorkerPool[Referee]:
        progress("starting the engines", 0, 1)
        self._pool = self._pool or self._new_pool(engines or self.settings.engines, openings)
        self._pool.wait_for_a_worker()
        return self._pool

    def _pool_as_before(self, openings: list[str]) -> WorkerPool[Referee]:
        """If `auto` now chooses otherwise, the engines start again on what played the games."""
        pool, specs = self._started_pool(openings), self.settings.engines
        first, second = map(players.on_stored_back_end, specs, pool.engines[0], self._earlier)
        if self.standings.games and not self.settings.cluster and (first, second) != specs:
            self.close()
        return self._started_pool(openings, (first, second))

    def _new_pool(
        self, engines: tuple[EngineSpec, EngineSpec], openings: list[str]
    ) -> WorkerPool[Referee]:
        settings = self.settings
        plan = MatchPlan(engines, settings.rules, settings.patience, openings, settings.log)
        if (cluster := settings.cluster) is None:
            return LocalPool(MatchWorker(plan, self._shares, {}, pinned=True), reserve=0)
        cores = range(most_threads(engines))  # only their number is used, for Threads
        make = partial(MatchWorker, plan, [[cores] * 2], pinned=False)
        models = model_files(filter(None, map(model_of, engines)))
        games = settings.games - len(self.standings.games)
        return RayPool(cluster.address, make, models, cluster.needs(engines), games, reserve=0)

    def _record(self, engines: Engines, next_game: int) -> None:
        """Until a game has been saved the engines may change, and from then on they may not."""
        entries, releases = players.engine_entries(engines), []
        if self.standings.games:
            self._refuse_changes(engines)
            releases = stored_as(
                list[players.Release], self._run.stored["releases"], self._run.path
            )
            for entry, old in zip(entries, self._run.stored["engines"], strict=True):
                known = {key: value for key, value in old["identity"].items() if value is not None}
                entry |= old | {"identity": entry["identity"] | known}
        self._run.save(engines=entries, releases=players.with_this_release(releases, next_game))
        if self._run.stored["releases"] != releases:
            for change in players.release_changes(self._run.stored["releases"][-2:]):
                notify(change)

    def _refuse_changes(self, engines: Engines, *, playing: bool = True) -> None:
        """If no game will be played, it does not matter what would compute it."""
        on_cluster = self.settings.cluster is not None
        for entry, now, before in zip(
            self._run.stored["engines"], engines, self._earlier, strict=True
        ):
            change = now.model_change(before) if on_cluster else now.file_change(before)
            if change := now.change(before, any_device=on_cluster) if playing else change:
                raise players.changed_engine(f"{entry['name']} {change}", self.folder)
        if self._check and playing:
            self._check(engines)

    def _play_all(self, pool: WorkerPool[Referee], missing: list[int]) -> float:
        """Returns this process's CPU time as a share of that plus the engines' thinking time."""
        games, started, thinking = self.standings.games, time.process_time(), list[float]()
        self._record(pool.engines[0], missing[0])
        if games:
            notify(f"going on from the {len(games)} games in {self.folder}")
        if self.settings.games % 2:
            notify("the last game has no partner, so the Elo leaves it out")

        def keep(finished: list[tuple[int, Referee]]) -> None:
            thinking.extend(sum(self._save(*game).seconds) for game in finished)
            progress(self.status(), len(games), self.settings.games)

        wanted = map(self.next_game, takewhile(lambda _: not self.standings.is_over, missing))
        run_tasks(pool, wanted, self._refuse_changes, keep, lambda: f"{len(games)} games")
        spent = time.process_time() - started
        return spent / (spent + sum(thinking) or 1)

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
        comments = [game_files.summary_comment(summary)]
        if isinstance(number, Task):
            for engine, options in zip(("first", "second"), number.load, strict=True):
                comments += game_files.option_comments(engine, options)
        if summary.fingerprint in self._fingerprints:
            comments.append(f"a duplicate of game {self._fingerprints[summary.fingerprint]}")
        names = [entry["name"] for entry in self._run.stored["engines"]][:: -1 if first_side else 1]
        record = game_files.csa_record(referee, names, f"game {number}", comments)
        if referee.log:
            log = referee.log.encode(errors="replace")
            write_whole(self.folder / "logs" / f"{number:05}.log", log)
        write_whole(game_files.game_path(self.folder, number), record)
        self.count(summary)
        return summary
