"""`selfplay`: plays the games that its folder lacks, here or on a cluster."""

import dataclasses
import hashlib
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from dlshogi_py import __version__, bundled
from dlshogi_py.arena.openings import read_openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.engine.identity import Identity
from dlshogi_py.generate.selfplay.game_state import Played
from dlshogi_py.generate.selfplay.network_play import NetworkWorker
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.generate.selfplay.shards import Shards
from dlshogi_py.generate.selfplay.teacher_play import TeacherWorker
from dlshogi_py.generate.teacher import FREE, SEARCH_OPTIONS, as_settings, open_pool
from dlshogi_py.inference.loading.load import is_checkpoint
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.run_folder import RunFolder, stored_as
from dlshogi_py.jobs.tasks import Engines, WorkerPool, run_tasks
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.game import Game
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import StrPath, read_bytes, weights_file
from dlshogi_py.util.notes import Notify, Progress, notify, progress, reporting
from dlshogi_py.util.recipes import load_settings

_MAX_OPENINGS = 200_000  # drawn from a larger file
_ABOUT = {"made_by": f"dlshogi-py {__version__}", "seeds": "game n has seed * 2**64 + n"}


def self_play(
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Play games into `output`, going on from those it has. `settings` override the recipe."""
    with reporting(progress, notify):
        chosen = load_settings(SelfplaySettings, recipe, as_settings(settings))
        return run_selfplay(chosen, Path(output))


def run_selfplay(settings: SelfplaySettings, folder: Path) -> dict[str, Any]:
    settings.check()
    openings, model_sha256 = _openings(settings), _model_hash(settings)
    migrate = partial(migrations.selfplay, unused_by_engines=settings.unused_by_engines())
    with RunFolder(folder / "manifest.json", migrate) as run:
        if not any(folder.glob("*.hcpe3")):
            run.discard()
        elif not run.stored:
            raise UserError(f"{folder} has games but no manifest.json; choose another folder")
        # A run keeps the defaults that it began with.
        defaults = dict(run.stored.get("defaults", {}))
        reads_ini = defaults.pop("reads_ini", True)
        for name, value in defaults.items():
            if getattr(settings, name) == getattr(SelfplaySettings, name):
                settings = dataclasses.replace(settings, **{name: value})
        settings = settings.with_models_ini() if reads_ini else settings
        identity = _identity(settings, openings) | {"model_sha256": model_sha256}
        stored = run.begin_or_resume(identity, lambda: _ABOUT | {"runs": []})
        shards = Shards(folder, settings.games, settings.shard_games)
        speeds, resumed = {}, shards.saved
        if resumed < settings.games:
            if resumed:
                notify(f"going on from the {resumed:,} games in {folder}")
            make = partial(TeacherWorker if settings.engine else NetworkWorker, openings=openings)
            with closing(open_pool(settings, make, settings.games - resumed)) as pool:
                if _model_hash(settings) != model_sha256:
                    raise UserError("the model was replaced while it was being loaded; run again")
                speeds = _play(pool, shards, settings.games, run)
    summary = {"output": str(folder), **shards.tally.summary(), "resumed_from": resumed}
    return summary | speeds | {"runs": stored["runs"]}


def _check_and_record(run: RunFolder, engines: Engines) -> None:
    """Refuse a worker that plays another model than the run's, and add what it runs to `runs`."""
    player = "the teacher" if run.settings["engine"] else "a worker"
    roles = (("identity", player), ("opponent_identity", "the opponent"))
    for engine, (key, role) in zip(engines, roles, strict=False):
        earlier = run.stored.setdefault(key, dataclasses.asdict(engine))
        if change := engine.model_change(stored_as(Identity, earlier, run.path)):
            raise UserError(
                f"{role} {change}; put it back to go on with the games in {run.path.parent}, "
                "or choose another folder"
            )
    runs = " against ".join(engine.runs or engine.name for engine in engines)
    run.save(runs=list(dict.fromkeys([*run.stored["runs"], runs])))


def _play(pool: WorkerPool[Played], shards: Shards, games: int, run: RunFolder) -> dict[str, Any]:
    """Returns the speeds."""
    progress("starting the workers", shards.tally.games, games)
    pool.wait_for_a_worker()
    started, earlier, speeds = time.monotonic(), shards.tally.positions, dict[str, Any]()

    def keep(finished: list[tuple[int, Played]]) -> None:
        for number, played in finished:
            shards.add(number, played)
        counts, seconds = pool.counts, max(time.monotonic() - started, 1e-3)
        rows, lane_seconds = counts["rows"], counts["lane_seconds"]
        speeds.update(
            seconds=seconds,
            positions_per_second=(rate := (shards.tally.positions - earlier) / seconds),
            playouts_per_second=counts["playouts"] / seconds,
            evaluations_per_second=counts["evaluations"] / seconds if rows else None,
            batch_fill=counts["evaluations"] / rows if rows else None,
            evaluator_busy=counts["busy_seconds"] / lane_seconds if lane_seconds else None,
            teacher_faults=int(counts["teacher_faults"]),
            workers_lost=int(counts["workers_lost"]),
        )
        task = f"self-play: {shards.tally.games:,} games, {rate:,.0f} positions/s"
        fill = f", batches {speeds['batch_fill']:.0%} full" if rows else ""
        progress(task + fill, shards.tally.games, games)

    check = partial(_check_and_record, run)
    run_tasks(pool, shards.missing(), check, keep, lambda: f"{shards.saved:,} games")
    return speeds


def _openings(settings: SelfplaySettings) -> list[str]:
    if not settings.openings:
        return []
    (path,), rules = settings.openings, GameRules(settings.max_moves)
    openings = read_openings(path, _MAX_OPENINGS, settings.seed, rules)
    for opening in openings:
        try:
            Game(*game_of(Board.from_usi(opening)).start()).hcp()
        except UserError as error:
            raise UserError(f"{path}: {error}, as in {opening[:120]}") from None
    return openings


def _model_hash(settings: SelfplaySettings) -> str | None:
    if settings.engine:
        return None
    path = weights_file(settings.model[0]) if settings.model else bundled.NETWORK
    if is_checkpoint(path):
        return hashlib.sha256(read_bytes(path, 8 << 30)).hexdigest()
    return load_model(path).sha256


def _identity(settings: SelfplaySettings, openings: Sequence[str]) -> dict[str, Any]:
    """What must stay the same for a run to go on. Files count by content."""
    free, options = (*FREE, "games", "model", "opponents"), settings.engine_options()
    return {k: v for k, v in dataclasses.asdict(settings).items() if k not in free} | {
        "openings": hashlib.sha256("\n".join(openings).encode()).hexdigest() if openings else None,
        "options": None if settings.engine else {name: options[name] for name in SEARCH_OPTIONS},
    }
