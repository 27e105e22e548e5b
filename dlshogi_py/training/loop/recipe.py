"""The recipe of `loop`: a few settings of its own, and a table for each stage."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from dlshogi_py.arena.match_settings import MAX_GAMES
from dlshogi_py.calibration.pipeline import CalibrationSettings
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.recipes import (
    Assignments,
    Files,
    Seed,
    Share,
    between,
    fill_settings,
    read_recipe,
)

_Settings = TypeVar("_Settings")


@dataclass(frozen=True)
class LoopSettings:
    generations: Annotated[int, between(1, 9999)] = 10
    window: Annotated[int, between(1, 9999)] = 4  # the generations whose games are trained on
    int8: bool = True
    seed: Seed = 0
    ray: str = ""


@dataclass(frozen=True)
class GateSettings:
    games: Annotated[int, between(2, MAX_GAMES)] = 100
    nodes: Annotated[int, between(1, MAX_NODES)] = 100
    least_score: Share = 0.5
    openings: Files = ()
    concurrency: Annotated[int, between(0, 1024)] = 0  # 0 is as many games as fit


@dataclass(frozen=True)
class Recipe:
    loop: LoopSettings
    selfplay: SelfplaySettings
    train: TrainingSettings
    calibrate: CalibrationSettings
    gate: GateSettings


# What the loop sets for each generation.
_TAKEN = {
    "selfplay": ("model", "engine", "seed", "ray"),
    "train": ("data", "seed", "qat"),
    "calibrate": ("data", "seed"),
    "gate": (),
}


def _by_table(overrides: Mapping[str, object]) -> dict[str, Mapping[str, object]]:
    """`--set train.samples=N` is for [train]. The loop's own overrides have an empty name."""
    given = overrides.get("assignments")
    if not isinstance(given, Assignments):
        return {table: {} for table in _TAKEN} | {"": overrides}
    for key, _ in given.pairs:
        table, _, setting = key.rpartition(".")
        if table and table not in _TAKEN:
            raise UserError(f"--set: no table is {quoted(table)}; they are {', '.join(_TAKEN)}")
        if setting in _TAKEN.get(table, ()):
            raise UserError(f"--set: the loop chooses {key} itself")
    found: dict[str, Mapping[str, object]] = {x: {"assignments": given.under(x)} for x in _TAKEN}
    return found | {"": {**overrides, "assignments": given.under("")}}


def load_recipe(path: Path, overrides: Mapping[str, object]) -> Recipe:
    content = read_recipe(path)
    tables = {name: content.pop(name, {}) for name in _TAKEN}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UserError(f"{path}: {name} must be a table, begun by the line [{name}]")
        for setting in set(_TAKEN[name]) & table.keys():
            raise UserError(f"{path}: the loop chooses {setting} itself; take it out of [{name}]")
    tables["train"].setdefault("score_scale", SCORE_SCALE)  # the one that self-play writes
    given = _by_table(overrides)

    def stage(kind: type[_Settings], name: str) -> _Settings:
        try:
            return fill_settings(kind, tables[name], path, given[name])
        except UserError as error:  # several tables have a setting of the same name
            raise UserError(str(error).replace(f"{path}: ", f"{path}: in [{name}], ", 1)) from None

    recipe = Recipe(
        fill_settings(LoopSettings, content, path, given[""]),
        stage(SelfplaySettings, "selfplay"),
        stage(TrainingSettings, "train"),
        stage(CalibrationSettings, "calibrate"),
        stage(GateSettings, "gate"),
    )
    try:
        recipe.selfplay.check()
        dataclasses.replace(recipe.train, data=(path,)).check()
        recipe.calibrate.check()
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return recipe
