"""`selfplay`: plays the games that its folder lacks, here or on a cluster."""

import dataclasses
import hashlib
import re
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
from dlshogi_py.errors import UserError
from dlshogi_py.files import StrPath, read_bytes
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.inference.loading.load import is_checkpoint
from dlshogi_py.jobs.ray_pool import Needs, RayPool, model_files
from dlshogi_py.jobs.workers import LocalPool, Worker, WorkerPool
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import load_settings
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.game import Game
from dlshogi_py.selfplay.game_state import Played
from dlshogi_py.selfplay.network_play import NetworkWorker
from dlshogi_py.selfplay.settings import SEARCH_OPTIONS, SelfplaySettings
from dlshogi_py.selfplay.shards import Shards
from dlshogi_py.selfplay.teacher_play import TeacherWorker

_MAX_OPENINGS = 200_000  # drawn from a larger file
_FREE = ("games", "backend", "threads", "workers", "ray")  # to change when a run goes on


def selfplay(
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
    **settings: object,
) -> dict[str, Any]:
    """Play games into `output`, going on from those it has. `settings` override the recipe."""
    chosen = load_settings(SelfplaySettings, None if recipe is None else Path(recipe), settings)
    return run_selfplay(chosen, Path(output), progress, notify)


def run_selfplay(
    settings: SelfplaySettings, folder: Path, progress: Progress, notify: Callable[[str], None]
) -> dict[str, Any]:
    settings.check()
    openings = _openings(settings, notify)
    identity = _identity(settings, openings)
    with files.sole_use(folder):
        manifest = folder / "manifest.json"
        if not any(folder.glob("*.hcpe3")):  # so there is nothing to lose
            files.discard(manifest)
        elif not manifest.exists():
            raise UserError(f"{folder} has games but no manifest.json; choose another folder")
        about = {"made_by": f"dlshogi-py {__version__}", "seeds": "game n has seed * 2**64 + n"}
        stored = files.begin_or_resume(manifest, identity, lambda: about | {"runs": []})
        shards = Shards(folder, settings.games, settings.shard_games)
        speeds: dict[str, Any] = {}
        resumed = shards.saved
        if resumed < settings.games:
            if resumed:
                notify(f"going on from the {resumed:,} games in {folder}")
            with closing(_pool(settings, openings, progress, notify)) as pool:

                def note_runs() -> None:
                    if new := sorted(set(pool.runs) - set(stored["runs"])):
                        if settings.engine:
                            _refuse_another_teacher(stored["runs"], new, folder)
                        stored["runs"] += new
                        files.write_json(manifest, stored)

                try:
                    speeds = _play(pool, shards, settings.games, note_runs, progress)
                except KeyboardInterrupt:
                    notify(f"{shards.saved:,} games are saved; the same command goes on")
                    raise
    summary = {"output": str(folder), **shards.tally.summary(), "resumed_from": resumed}
    return summary | speeds | {"runs": stored["runs"]}


def _refuse_another_teacher(earlier: Sequence[str], new: Sequence[str], folder: Path) -> None:
    """A SPEC stays the same when its model is replaced, but this engine says what it runs."""
    before, now = (set(re.findall(r"\(sha256 (\w+)\)", " ".join(runs))) for runs in (earlier, new))
    if before and not now <= before:
        raise UserError(f"the teacher no longer runs the model that it did in {folder}")


def _play(
    pool: WorkerPool[Played],
    shards: Shards,
    games: int,
    note_runs: Callable[[], None],
    progress: Progress,
) -> dict[str, Any]:
    progress("starting the workers", shards.tally.games, games)
    pool.wait_for_a_worker()
    started, earlier, speeds = time.monotonic(), shards.tally.positions, dict[str, Any]()
    for finished in pool.work(shards.missing()):
        note_runs()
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
    path = settings.model[0] if settings.model else bundled.NETWORK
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


def _worker(
    settings: SelfplaySettings,
    openings: Sequence[str],
    copies: Mapping[Path, Path],
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
) -> Worker[Played]:
    if settings.engine:
        return TeacherWorker(settings, openings)
    local = dataclasses.replace(settings, model=tuple(copies.get(x, x) for x in settings.model))
    return NetworkWorker(local, openings, progress, notify)


def _pool(
    settings: SelfplaySettings,
    openings: Sequence[str],
    progress: Progress,
    notify: Callable[[str], None],
) -> WorkerPool[Played]:
    if not settings.ray:
        return LocalPool(_worker(settings, openings, {}, progress, notify))
    settings = dataclasses.replace(settings, threads=settings.threads or 1)
    gpu = not settings.engine and settings.backend in GPU_BACKENDS
    # The bundled network travels too: a node's own copy may differ from ours.
    if not settings.engine:
        settings = dataclasses.replace(settings, model=settings.model or (bundled.NETWORK,))
    needs = Needs(settings.threads, gpu, settings.workers)
    make = partial(_worker, settings, openings)
    return RayPool(settings.ray, make, model_files(settings.model), needs, notify)
