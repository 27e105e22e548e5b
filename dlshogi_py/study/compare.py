"""`compare`: the whole study of INT8 against FP16, which can be stopped and taken up again."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import Match
from dlshogi_py.arena.match_settings import MatchSettings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.arena.standings import Standings
from dlshogi_py.arena.stats import estimate
from dlshogi_py.inference.request import available_cores
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.gpu_sharing import games_a_gpu
from dlshogi_py.jobs.run_folder import RunFolder, stored_settings, write_json
from dlshogi_py.onnx_model.model import Model, load_model
from dlshogi_py.study.int8_files import INT8_FILE, read_ini, share_ini
from dlshogi_py.study.measurements import CompareSettings, measure
from dlshogi_py.study.report import render_report
from dlshogi_py.study.sides import NAMES, Side, check_engines
from dlshogi_py.study.verdict import cpu_limited, verdict
from dlshogi_py.usi_client.spec import EngineSpec, Limit
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import each_note_once, titled
from dlshogi_py.util.published import publish
from dlshogi_py.util.recipes import load_settings

QUICK = {
    "nodes": 50,
    "node_games": 40,
    "byoyomi": 60,
    "time_games": 20,
    "rounds": 3,
    "seconds": 0.2,
}
_MAX_POINTS = 200
_OUTPUTS = ("report.json", "report.html", "equal_nodes", "equal_time")


def compare(
    path: Path | None, folder: Path, recipe: Path | None, overrides: Mapping[str, object]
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
    read_ini(model.path)
    identity = {
        name: [file.name for file in value] if isinstance(value, tuple) else value
        for name, value in dataclasses.asdict(settings).items()
    }
    # Each stage loads the models again, and would repeat their notes.
    with each_note_once(), RunFolder(folder / "study.json", migrations.study) as run:
        begin = partial(measure, model, folder, settings)
        identity["model"] = model.sha256
        stored = run.begin_or_resume(identity, begin, _OUTPUTS, ["node_games", "time_games"])
        run.save(ini_copy_sha256=share_ini(model.path, folder, stored.get("ini_copy_sha256")))
        study: dict[str, Any] = stored | {
            "network": {"name": _network_name(model), "parameters": _parameters(model)}
        }
        for side in study["sides"].values():
            side["cpu_limited"] = cpu_limited(side)
        sides = _sides(study, model, folder)
        for key, limit, games in (
            ("equal_nodes", Limit(nodes=settings.nodes), settings.node_games),
            ("equal_time", Limit(byoyomi=settings.byoyomi / 1000), settings.time_games),
        ):
            int8, fp16 = (EngineSpec(limit, name=side.name, options=side.options) for side in sides)
            earlier = stored_settings(folder / key / "match.json")
            rules, openings = GameRules(settings.max_moves), next(iter(settings.openings), None)
            at_once = earlier.get("concurrency") or min(games_at_a_time(study, (int8, fp16)), games)
            chosen = MatchSettings((int8, fp16), games, rules, openings, settings.seed, at_once)
            match = _StudyMatch(chosen, folder / key, partial(check_engines, sides, study["sides"]))
            with titled(f"{limit}: "):
                study[key] = match.run() | {
                    "limit": str(limit),
                    "history": _history(match.standings),
                }
        # That of the last game, so that a study which is over gives the same page again.
        played = max(x.stat().st_mtime for x in folder.glob("equal_*/games/*.csa"))
        study["date"] = date.fromtimestamp(played).isoformat()
        study |= {"verdict": verdict(study), "report": str(folder / "report.html")}
        write_json(folder / "report.json", study)
        publish(folder / "report.html", render_report(study))
    return study


class _StudyMatch(Match):
    def identity(self) -> dict[str, Any]:
        """The models may have moved. `check_engines` knows them by their content."""
        identity = super().identity()
        return identity | {"engines": self._run.settings.get("engines", identity["engines"])}


def games_at_a_time(study: Mapping[str, Any], engines: Sequence[EngineSpec]) -> int:
    """On a CPU each game gets one core."""
    cores = available_cores()
    on_gpu = any(side["on_gpu"] for side in study["sides"].values())
    return min(cores, games_a_gpu(engines)) if on_gpu else cores


def _network_name(model: Model) -> str | None:
    return next(
        (x.value for x in model.proto.metadata_props if x.key == "dlshogi_py.network"), None
    )


def _parameters(model: Model) -> int:
    return sum(math.prod(tensor.dims) for tensor in model.proto.graph.initializer)


def _sides(study: Mapping[str, Any], model: Model, folder: Path) -> list[Side]:
    return [
        Side(name, path, study["sides"][name]["model_sha256"], study["sides"][name]["backend"])
        for name, path in zip(NAMES, (folder.absolute() / INT8_FILE, model.path), strict=True)
    ]


def _history(standings: Standings) -> list[list[float]]:
    """Games, Elo and its interval, as the pairs accrue."""
    counts, pairs, rows = [0] * 5, len(standings.counted), []
    for index, (first, second) in enumerate(standings.counted):
        counts[first.half_points + second.half_points] += 1
        found = estimate(counts)
        if found and (pairs - 1 - index) % (1 + pairs // _MAX_POINTS) == 0:
            rows.append([2 * index + 2, found.elo, found.low, found.high])
    return rows
