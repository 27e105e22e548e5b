"""`selfplay`: plays the games that its folder lacks, here or on a cluster."""

import dataclasses
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from dlshogi_py import __version__, bundled
from dlshogi_py import run_folder as files
from dlshogi_py.arena.openings import read_openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.engine.identity import Identity
from dlshogi_py.errors import UserError
from dlshogi_py.files import StrPath, read_bytes, weights_file
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.inference.loading.load import is_checkpoint
from dlshogi_py.jobs.gpu_sharing import backend_of, games_a_gpu, may_use_gpu, needs_gpu
from dlshogi_py.jobs.ray_pool import Needs, RayPool, model_files, reserved_cores
from dlshogi_py.jobs.workers import Engines, EngineWatch, LocalPool, Worker, WorkerPool
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import load_settings
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.game import Game
from dlshogi_py.selfplay.game_state import Played
from dlshogi_py.selfplay.network_play import NetworkWorker
from dlshogi_py.selfplay.settings import (
    NETWORK_ONLY,
    SEARCH_OPTIONS,
    SelfplaySettings,
    as_settings,
    with_models_ini,
)
from dlshogi_py.selfplay.shards import Shards
from dlshogi_py.selfplay.teacher_play import TeacherWorker

_MAX_OPENINGS = 200_000  # drawn from a larger file
_CORES_A_GPU = 4  # one core gathers too few positions to keep a fast card busy
_FREE = ("games", "backend", "threads", "workers", "ray")  # may change when a run goes on


def self_play(
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
    **settings: object,
) -> dict[str, Any]:
    """Play games into `output`, going on from those it has. `settings` override the recipe."""
    chosen = load_settings(
        SelfplaySettings, None if recipe is None else Path(recipe), as_settings(settings)
    )
    return run_selfplay(chosen, Path(output), progress, notify)


def run_selfplay(
    settings: SelfplaySettings, folder: Path, progress: Progress, notify: Callable[[str], None]
) -> dict[str, Any]:
    settings.check()
    openings = _openings(settings, notify)
    _model_hash(settings)  # a bad model is refused before the folder is made
    with files.sole_use(folder):
        manifest = folder / "manifest.json"
        if not any(folder.glob("*.hcpe3")):  # so there is nothing to lose
            files.discard(manifest)
        elif not manifest.exists():
            raise UserError(f"{folder} has games but no manifest.json; choose another folder")
        if manifest.exists() and _take_over(manifest):
            has_own_cutoff = settings.cutoff != SelfplaySettings.cutoff or settings.engine
            settings = settings if has_own_cutoff else dataclasses.replace(settings, cutoff=1)
        else:
            settings = with_models_ini(settings, notify)
        identity = _identity(settings, openings)
        about = {"made_by": f"dlshogi-py {__version__}", "seeds": "game n has seed * 2**64 + n"}
        stored = files.begin_or_resume(manifest, identity, lambda: about | {"runs": []})
        shards = Shards(folder, settings.games, settings.shard_games)
        speeds: dict[str, Any] = {}
        resumed = shards.saved
        if resumed < settings.games:
            if resumed:
                notify(f"going on from the {resumed:,} games in {folder}")
            watch = EngineWatch(partial(_check_and_record, manifest, stored), notify)
            left = settings.games - resumed
            with closing(_pool(settings, openings, left, progress, notify)) as pool:
                if _model_hash(settings) != identity["model_sha256"]:
                    raise UserError("the model was replaced while it was being loaded; run again")
                try:
                    speeds = _play(pool, shards, settings.games, watch, progress)
                except KeyboardInterrupt:
                    notify(f"{shards.saved:,} games are saved; the same command goes on")
                    raise
    summary = {"output": str(folder), **shards.tally.summary(), "resumed_from": resumed}
    return summary | speeds | {"runs": stored["runs"]}


def _take_over(manifest: Path) -> bool:
    """Whether the run began before release 0.4, with no cutoff and without the model's .ini."""
    stored = files.stored_run(manifest)
    if "cutoff" not in (settings := stored["settings"]):
        settings["cutoff"], stored["began_before_0_4"] = 1, True
        if settings.get("engine"):  # these never reached a teacher, and are now refused
            unused = settings.keys() & {*NETWORK_ONLY} - {"options"}
            settings |= {name: getattr(SelfplaySettings, name) for name in unused}
        files.write_json(manifest, stored)
    return "began_before_0_4" in stored


def _check_and_record(manifest: Path, stored: dict[str, Any], engines: Engines) -> None:
    """Refuse a worker that plays another model than the run's, and add what it runs to `runs`."""
    (engine,) = engines
    if "identity" in stored:
        earlier = files.stored_as(Identity, stored["identity"], manifest)
    else:  # only a run of release 0.2 can have `runs` and no identity
        earlier = Identity.from_release_0_2(next(iter(stored["runs"]), ""))
    if change := engine.model_change(earlier):
        raise UserError(
            f"{'the teacher' if stored['settings']['engine'] else 'a worker'} {change}; put it "
            f"back to go on with the games in {manifest.parent}, or choose another folder"
        )
    stored.setdefault("identity", dataclasses.asdict(engine))
    stored["runs"] = list(dict.fromkeys([*stored["runs"], engine.runs or engine.name]))
    files.write_json(manifest, stored)


def _play(
    pool: WorkerPool[Played],
    shards: Shards,
    games: int,
    watch: EngineWatch,
    progress: Progress,
) -> dict[str, Any]:
    progress("starting the workers", shards.tally.games, games)
    pool.wait_for_a_worker()
    watch.look(pool.engines)
    started, earlier, speeds = time.monotonic(), shards.tally.positions, dict[str, Any]()
    for finished in pool.work(shards.missing()):
        watch.look(pool.engines)
        for number, played in finished:
            shards.add(number, played)
        counts, seconds = pool.counts, max(time.monotonic() - started, 1e-3)
        speeds = {
            "seconds": seconds,
            "positions_per_second": (shards.tally.positions - earlier) / seconds,
            "playouts_per_second": counts["playouts"] / seconds,
            "evaluations_per_second": counts["evaluations"] / seconds if counts["rows"] else None,
            "batch_fill": counts["evaluations"] / counts["rows"] if counts["rows"] else None,
            "evaluator_busy": counts["busy_seconds"] / counts["lane_seconds"]
            if counts["lane_seconds"]
            else None,
            "teacher_faults": int(counts["teacher_faults"]),
            "workers_lost": int(counts["workers_lost"]),
        }
        rate = speeds["positions_per_second"]
        task = f"self-play: {shards.tally.games:,} games, {rate:,.0f} positions/s"
        fill = f", batches {speeds['batch_fill']:.0%} full" if counts["rows"] else ""
        progress(task + fill, shards.tally.games, games)
    return speeds


def _openings(settings: SelfplaySettings, notify: Callable[[str], None]) -> list[str]:
    if not settings.openings:
        return []
    (path,), rules = settings.openings, GameRules(settings.max_moves)
    openings = read_openings(path, _MAX_OPENINGS, settings.seed, rules, notify)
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
    identity = {k: v for k, v in dataclasses.asdict(settings).items() if k not in (*_FREE, "model")}
    options = settings.engine_options()
    return identity | {
        "model_sha256": _model_hash(settings),
        "openings": hashlib.sha256("\n".join(openings).encode()).hexdigest() if openings else None,
        "options": None if settings.engine else {name: options[name] for name in SEARCH_OPTIONS},
    }


def _remote_worker(
    settings: SelfplaySettings, openings: Sequence[str], copies: Mapping[Path, Path]
) -> Worker[Played]:
    """Made on a node, whose output nobody sees. So its notes go back with its identity."""
    settings = dataclasses.replace(settings, threads=settings.threads or reserved_cores())
    if settings.engine:
        return TeacherWorker(settings, openings)
    notes: list[str] = []
    local = dataclasses.replace(settings, model=tuple(copies[x] for x in settings.model))
    worker = NetworkWorker(local, openings, silent, notes.append)
    worker.engines = (dataclasses.replace(worker.engines[0], notes=tuple(notes)),)
    return worker


def cluster_needs(settings: SelfplaySettings) -> Needs:
    """The network fills a GPU with one worker's games. A teacher's engine plays only one."""
    cores, cores_a_gpu = settings.threads or 1, 0
    if settings.engine:
        teacher = settings.teacher()
        backend, share = backend_of(teacher), 0.0
        if may_use_gpu(teacher):
            share = 1 / max(games_a_gpu([teacher]) // cores, 1)
    else:
        backend, share = settings.backend, float(settings.backend in GPU_BACKENDS)
        cores_a_gpu = settings.threads or _CORES_A_GPU
    return Needs(cores, share, settings.workers, share > 0 and needs_gpu(backend), cores_a_gpu)


def _pool(
    settings: SelfplaySettings,
    openings: Sequence[str],
    games: int,
    progress: Progress,
    notify: Callable[[str], None],
) -> WorkerPool[Played]:
    if not settings.ray:
        if settings.engine:
            return LocalPool(TeacherWorker(settings, openings))
        return LocalPool(NetworkWorker(settings, openings, progress, notify))
    # The bundled network is sent too: a node's own copy may differ from ours.
    if not settings.engine:
        settings = dataclasses.replace(settings, model=settings.model or (bundled.NETWORK,))
    make, models = partial(_remote_worker, settings, openings), model_files(settings.model)
    return RayPool(settings.ray, make, models, cluster_needs(settings), games, notify)
