"""`compare`: the whole study of INT8 against FP16, which can be stopped and taken up again."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import MatchSettings, run_match
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.arena.standings import Standings
from dlshogi_py.arena.stats import estimate
from dlshogi_py.engine.options import read_option_file
from dlshogi_py.errors import UserError
from dlshogi_py.files import write_whole
from dlshogi_py.inference.request import available_cores
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.progress import Progress
from dlshogi_py.recipes import load_settings
from dlshogi_py.run_folder import begin_or_resume, sole_use, write_json
from dlshogi_py.study.measurements import INT8_FILE, CompareSettings, measure, sides_of
from dlshogi_py.study.report import render_report
from dlshogi_py.study.verdict import verdict
from dlshogi_py.usi_client.spec import EngineSpec, Limit

QUICK = {
    "nodes": 50,
    "node_games": 40,
    "byoyomi": 60,
    "time_games": 20,
    "rounds": 3,
    "seconds": 0.2,
}
_MAX_POINTS = 200


def compare(
    path: Path | None,
    folder: Path,
    recipe: Path | None,
    overrides: Mapping[str, object],
    progress: Progress,
    notify: Callable[[str], None],
) -> dict[str, Any]:
    settings = load_settings(CompareSettings, recipe, overrides)
    settings.check()
    model = load_model(path)
    if model.is_int8:
        raise UserError(
            f"{model.path} is INT8, so both sides would be the same engine; give its FP32 source"
        )
    for file in settings.openings:
        if not file.exists():
            raise UserError(f"there is no file {file.absolute()}")
    ini = Path(f"{model.path}.ini")
    _constants(ini)
    identity = {
        name: [file.name for file in value] if isinstance(value, tuple) else value
        for name, value in dataclasses.asdict(settings).items()
    }
    with sole_use(folder):
        study = begin_or_resume(
            folder / "study.json",
            identity | {"model": model.sha256},
            lambda: measure(model, folder, settings, progress, notify),
        )
        _share_constants(ini, folder)
        backend = study["sides"]["int8"]["backend"]
        # On a CPU each game gets one core. Games cannot share a GPU and keep their times apart.
        tables = 1 if backend == "tensorrt" else available_cores()
        for key, limit, games in (
            ("equal_nodes", Limit(nodes=settings.nodes), settings.node_games),
            ("equal_time", Limit(byoyomi=settings.byoyomi / 1000), settings.time_games),
        ):
            int8, fp16 = (
                EngineSpec(limit, name=name, options={k: str(v) for k, v in side.items()})
                for name, side in zip(
                    ("int8", "fp16"), sides_of(model, folder, backend), strict=True
                )
            )
            match = MatchSettings(
                (int8, fp16),
                games,
                GameRules(settings.max_moves),
                next(iter(settings.openings), None),
                settings.seed,
                min(tables, games),
            )
            result, standings = run_match(match, folder / key, _titled(limit, progress), notify)
            study[key] = result | {"limit": str(limit), "history": _history(standings)}
        study |= {"verdict": verdict(study), "report": str(folder / "report.html")}
        write_json(folder / "report.json", study)
        write_whole(folder / "report.html", render_report(study).encode("utf-8", "replace"))
    return study


def _constants(ini: Path) -> bytes | None:
    """The content of a model's .ini. A bad line is refused, as it would be by the matches."""

    def refuse(line: str) -> None:
        raise UserError(line.removeprefix("error: "))

    if not ini.is_file():
        return None
    list(read_option_file(ini, refuse))
    return ini.read_bytes()


def _share_constants(ini: Path, folder: Path) -> None:
    """FP16 reads the model's .ini and INT8 a copy, and they must not come to differ."""
    wanted, copy = _constants(ini), folder / f"{INT8_FILE}.ini"
    if wanted == (copy.read_bytes() if copy.is_file() else None):
        return
    if any(folder.glob("equal_*/games/*.csa")):
        raise UserError(
            f"{ini} has changed since the games in {folder} were played; "
            "put it back to go on with them, or choose another folder"
        )
    if wanted is None:
        copy.unlink()
    else:
        write_whole(copy, wanted)


def _titled(limit: Limit, progress: Progress) -> Progress:
    return lambda task, done, total: progress(f"{limit}: {task}", done, total)


def _history(standings: Standings) -> list[list[float]]:
    """Games, Elo and its interval, as the pairs accrue."""
    counts, pairs, rows = [0] * 5, len(standings.games) // 2, []
    for pair in range(pairs):
        counts[standings.pair_points(pair) or 0] += 1
        found = estimate(counts)
        if found and (pairs - 1 - pair) % (1 + pairs // _MAX_POINTS) == 0:
            rows.append([2 * pair + 2, found.elo, found.low, found.high])
    return rows
