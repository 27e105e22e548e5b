"""`relabel`: streams chunks of games through workers, and writes them in their order."""

import dataclasses
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dlshogi_py import bundled
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import find_files
from dlshogi_py.errors import UserError, first_line
from dlshogi_py.files import StrPath, path_list, refuse_overwriting, weights_file
from dlshogi_py.jobs.ray_pool import RayPool, model_files
from dlshogi_py.jobs.workers import Engines, EngineWatch, LocalPool, WorkerPool
from dlshogi_py.labelling.inputs import NumberedGames, chunks, positions_in
from dlshogi_py.labelling.output import GrowingOutput, hidden_files
from dlshogi_py.labelling.release_0_3 import take_over
from dlshogi_py.labelling.settings import RelabelSettings
from dlshogi_py.labelling.workers import local_worker, remote_worker
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import load_settings
from dlshogi_py.run_folder import earlier_setting, sole_use
from dlshogi_py.selfplay.run import cluster_needs
from dlshogi_py.selfplay.settings import as_settings, with_models_ini

SAVE_SECONDS = 1.0
# Positions of a chunk. They are part of a stored run, which counts its progress in chunks.
_RAW_CHUNK, _SEARCH_CHUNK, _ENGINE_CHUNK = 2048, 1024, 64
_FREE = ("model", "backend", "threads", "workers", "ray")  # the model counts by its content
_MOST_CHUNKS = 1 << 40  # the input's length is not known until it has been read


def relabel(
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
    **settings: object,
) -> dict[str, Any]:
    """Write the games of `inputs` with new labels, going on with an `output` that was begun."""
    chosen, path = load_settings(RelabelSettings, None, as_settings(settings)), Path(output)
    chosen = dataclasses.replace(chosen, model=tuple(map(weights_file, chosen.model)))
    chosen.check()
    if path.suffix.lower() != ".hcpe3" or os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        raise UserError(f"{path}: the output is a file whose name ends in .hcpe3")
    skips = Skips(notify)
    files = find_files(path_list("inputs", inputs), skips)
    for file in files:
        refuse_overwriting(file, path)
    size = _ENGINE_CHUNK if chosen.engine else _SEARCH_CHUNK if chosen.nodes else _RAW_CHUNK
    with sole_use(path.parent, path.name):
        try:
            take_over(path, partial(chunks, files, size, Skips(), level_scores=False))
            # A run goes on as it began, and release 0.3 read no .ini and no score of 0.
            if earlier_setting(hidden_files(path)[1], "marks_scale") is False:
                chosen = dataclasses.replace(chosen, marks_scale=False)
            else:
                ini = with_models_ini(chosen.as_selfplay(), notify, searches=chosen.nodes > 0)
                named = {x: getattr(ini, x) for x in ("options", "backend", "precision")}
                chosen = dataclasses.replace(chosen, **named)
            identity = {k: v for k, v in dataclasses.asdict(chosen).items() if k not in _FREE}
            with closing(GrowingOutput(path, identity)) as out:
                run = _Run(chosen, out, progress, notify)
                speed = run.label(chunks(files, size, skips, level_scores=chosen.marks_scale))
                if not out.written.positions:
                    cause = skips.examples[0] if skips.examples else "the input is empty"
                    raise UserError(f"there is no position to label: {cause}")
                out.finish()
        except OSError as error:
            raise UserError(f"cannot write {path.absolute()}: {first_line(error)}") from error
    teacher = out.written.identity
    return {
        "output": str(path),
        "positions": out.written.positions,
        "resumed_from": run.resumed_from,
        "positions_per_second": speed,
        "skipped": dict(skips.counts),
        "runs": teacher and (teacher.runs or teacher.name),
    }


def _crc(chunk: NumberedGames, earlier: int) -> int:
    return zlib.crc32(b"".join(game for game, _ in chunk.games), earlier)


class _Run:
    def __init__(
        self,
        settings: RelabelSettings,
        out: GrowingOutput,
        progress: Progress,
        notify: Callable[[str], None],
    ) -> None:
        self._settings, self._out, self._progress, self._notify = settings, out, progress, notify
        self.resumed_from = out.written.positions
        self._handed_out: dict[int, tuple[int, int]] = {}  # each chunk's positions and input_crc

    def label(self, supply: Iterator[NumberedGames]) -> float | None:
        """Returns the positions a second, without the loading."""
        out, crc = self._out, 0
        for chunk in islice(supply, out.written.chunks):
            self._progress("reading what is labelled already", chunk, out.written.chunks)
            crc = _crc(chunk, crc)
        if crc != out.written.input_crc:
            raise UserError(f"the input has changed since this run began; restore it, {out.remedy}")
        if (first := next(supply, None)) is None:
            return None
        if self.resumed_from:
            self._notify(f"going on from {self.resumed_from:,} positions")
        with closing(self._pool()) as pool:
            pool.wait_for_a_worker()
            try:
                return self._write_all(pool, self._noted(chain([first], supply), crc))
            except KeyboardInterrupt:
                out.save()
                self._notify(
                    f"{out.written.positions:,} positions are saved; the same command goes on"
                )
                raise

    def _pool(self) -> WorkerPool[bytes]:
        settings = self._settings
        if not settings.ray:
            return LocalPool(local_worker(settings, self._progress, self._notify))
        # The bundled network is sent too: a node's own copy may differ from ours.
        model = () if settings.engine else settings.model or (bundled.NETWORK,)
        settings = dataclasses.replace(settings, model=model)
        make, needs = partial(remote_worker, settings), cluster_needs(settings.as_selfplay())
        return RayPool(settings.ray, make, model_files(model), needs, _MOST_CHUNKS, self._notify)

    def _noted(self, supply: Iterator[NumberedGames], crc: int) -> Iterator[NumberedGames]:
        for chunk in supply:
            crc = _crc(chunk, crc)
            self._handed_out[int(chunk)] = positions_in(chunk.games), crc
            yield chunk

    def _check(self, engines: Engines) -> None:
        written = self._out.written
        if written.identity is None or not (written.chunks or self._handed_out):
            written.identity = engines[0]
        elif change := engines[0].model_change(written.identity):
            raise UserError(f"the teacher {change}; put it back to go on, {self._out.remedy}")
        elif change := engines[0].change(written.identity):
            self._notify(f"the teacher now {change}, so its labels will differ a little")

    def _write_all(self, pool: WorkerPool[bytes], supply: Iterator[NumberedGames]) -> float:
        out, early = self._out, dict[int, bytes]()
        watch = EngineWatch(self._check, self._notify)
        watch.look(pool.engines)
        started = saved = time.monotonic()
        rate = 0.0
        for finished in pool.work(supply):
            watch.look(pool.engines)
            early.update(finished)
            while (number := out.written.chunks) in early:
                out.add(early.pop(number), *self._handed_out.pop(number))
            if (now := time.monotonic()) > saved + SAVE_SECONDS:
                out.save()
                saved = now
            rate = (out.written.positions - self.resumed_from) / max(now - started, 1e-3)
            self._progress(f"labelling: {out.written.positions:,} positions, {rate:,.0f}/s", 0, 0)
        return rate
