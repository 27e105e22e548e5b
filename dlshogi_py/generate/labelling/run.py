"""`relabel`: streams chunks of games through workers, and writes them in their order."""

import dataclasses
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dlshogi_py.data.readers import iter_hcpe3_games, positions_in
from dlshogi_py.data.skips import Reject, Skips
from dlshogi_py.data.sources import find_files
from dlshogi_py.generate.labelling.output import GrowingOutput
from dlshogi_py.generate.labelling.workers import (
    EngineLabeller,
    Games,
    NetworkLabeller,
    RelabelSettings,
)
from dlshogi_py.generate.teacher import FREE, as_settings, open_pool
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.run_folder import RunFolder
from dlshogi_py.jobs.tasks import Engines, Task, run_tasks
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import StrPath, path_list, refuse_overwriting, weights_file
from dlshogi_py.util.notes import Notify, Progress, ignore, notify, progress, reporting
from dlshogi_py.util.recipes import load_settings

SAVE_SECONDS = 1.0
# Positions of a chunk. They are part of a stored run, which counts its progress in chunks.
_RAW_CHUNK, _SEARCH_CHUNK, _ENGINE_CHUNK = 2048, 1024, 64
_MOST_CHUNKS = 1 << 40  # the input's length is not known until it has been read


def relabel(
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Write the games of `inputs` with new labels, going on with an `output` that was begun."""
    chosen, path = load_settings(RelabelSettings, None, as_settings(settings)), Path(output)
    chosen = dataclasses.replace(chosen, model=tuple(map(weights_file, chosen.model)))
    chosen.check()
    if path.suffix.lower() != ".hcpe3" or os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        raise UserError(f"{path}: the output is a file whose name ends in .hcpe3")
    try:
        with reporting(progress, notify):
            return _relabel(path_list("inputs", inputs), path, chosen)
    except OSError as error:
        raise UserError(f"cannot write {path.absolute()}: {first_line(error)}") from error


def _relabel(inputs: Sequence[Path], path: Path, settings: RelabelSettings) -> dict[str, Any]:
    files = find_files(inputs, skips := Skips(tell=True))
    for file in files:
        refuse_overwriting(file, path)
    size = _ENGINE_CHUNK if settings.engine else _SEARCH_CHUNK if settings.nodes else _RAW_CHUNK

    def first_games(chunks: int) -> Iterator[bytes]:
        some = islice(_chunks(files, size, ignore, as_0_3=True), chunks)
        return (game for chunk in some for game, _ in chunk.load)

    part, note = (path.with_name(f".{path.name}.{suffix}") for suffix in ("part", "json"))
    migrate = partial(migrations.relabelling, part=part, games=first_games)
    with RunFolder(note, migrate, output=path) as run:
        if not (part.exists() and part.stat().st_size):
            run.discard()
        # A run that began without marking scales read no .ini or score of 0, and kept repeats.
        marks = run.settings.get("marks_scale", True)
        settings = (
            settings.with_models_ini()
            if marks
            else dataclasses.replace(settings, marks_scale=False)
        )
        # The model counts by its content.
        identity = {k: v for k, v in vars(settings).items() if k not in (*FREE, "model")}
        with closing(GrowingOutput(path, part, run, identity)) as out:
            resumed_from = out.written.positions
            speed = _Labelling(settings, out).run(_chunks(files, size, skips, as_0_3=not marks))
            if not out.written.positions:
                cause = skips.examples[0] if skips.examples else "the input is empty"
                raise UserError(f"there is no position to label: {cause}")
            out.finish()
    teacher = out.written.identity
    return {
        "output": str(path),
        "positions": out.written.positions,
        "resumed_from": resumed_from,
        "positions_per_second": speed,
        "skipped": dict(skips.counts),
        "runs": teacher and (teacher.runs or teacher.name),
    }


def _chunks(files: Sequence[Path], size: int, reject: Reject, *, as_0_3: bool) -> Iterator[Task]:
    """Of whole games. Each has at least `size` positions, but for the last."""
    number, games, count = 0, Games(), 0
    seen = None if as_0_3 else set[bytes]()
    for file in files:
        for entry in iter_hcpe3_games(file, reject, level_scores=not as_0_3, seen=seen):
            games.append(entry)
            if (count := count + positions_in(entry[0])) >= size:
                yield Task(number, games)
                number, games, count = number + 1, [], 0
    if games:
        yield Task(number, games)


def _crc(chunk: Task, earlier: int) -> int:
    return zlib.crc32(b"".join(game for game, _ in chunk.load), earlier)


class _Labelling:
    def __init__(self, settings: RelabelSettings, out: GrowingOutput) -> None:
        self._settings, self._out, self._had = settings, out, out.written.positions
        self._handed_out: dict[int, tuple[int, int]] = {}  # each chunk's positions and input_crc
        self._early: dict[int, bytes] = {}  # finished before a chunk that is ahead of them
        self._started = self._saved_at = self._rate = 0.0

    def run(self, supply: Iterator[Task]) -> float | None:
        """Returns the positions a second, without the loading."""
        out, crc = self._out, 0
        for chunk in islice(supply, out.written.chunks):
            progress("reading what is labelled already", chunk, out.written.chunks)
            crc = _crc(chunk, crc)
        if crc != out.written.input_crc:
            raise UserError(f"the input has changed since this run began; restore it, {out.remedy}")
        if (first := next(supply, None)) is None:
            return None
        if self._had:
            notify(f"going on from {self._had:,} positions")
        make = EngineLabeller if self._settings.engine else NetworkLabeller
        with closing(open_pool(self._settings, make, _MOST_CHUNKS)) as pool:
            pool.wait_for_a_worker()
            self._started = self._saved_at = time.monotonic()
            tasks = self._noted(chain([first], supply), crc)
            run_tasks(pool, tasks, self._check, self._keep, self._save)
        return self._rate

    def _noted(self, supply: Iterator[Task], crc: int) -> Iterator[Task]:
        for chunk in supply:
            crc = _crc(chunk, crc)
            self._handed_out[int(chunk)] = sum(positions_in(game) for game, _ in chunk.load), crc
            yield chunk

    def _check(self, engines: Engines) -> None:
        written = self._out.written
        if written.identity is None or not (written.chunks or self._handed_out):
            written.identity = engines[0]
        elif change := engines[0].model_change(written.identity):
            raise UserError(f"the teacher {change}; put it back to go on, {self._out.remedy}")
        elif change := engines[0].change(written.identity):
            notify(f"the teacher now {change}, so its labels will differ a little")

    def _keep(self, finished: list[tuple[int, bytes]]) -> None:
        out = self._out
        self._early.update(finished)
        while (number := out.written.chunks) in self._early:
            out.add(self._early.pop(number), *self._handed_out.pop(number))
        if (now := time.monotonic()) > self._saved_at + SAVE_SECONDS:
            self._save()
        self._rate = (out.written.positions - self._had) / max(now - self._started, 1e-3)
        progress(f"labelling: {out.written.positions:,} positions, {self._rate:,.0f}/s", 0, 0)

    def _save(self) -> str:
        self._out.save()
        self._saved_at = time.monotonic()
        return f"{self._out.written.positions:,} positions"
