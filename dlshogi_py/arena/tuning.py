"""`tune`: a match of one engine against itself, whose options SPSA sets for each game."""

import dataclasses
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlshogi_py.arena.game_files import saved_options
from dlshogi_py.arena.match import Match
from dlshogi_py.arena.match_play import model_of
from dlshogi_py.arena.match_settings import MatchSettings
from dlshogi_py.arena.spsa import Parameter, Spsa, parse_range
from dlshogi_py.arena.standings import GameSummary
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import find_option, models_ini
from dlshogi_py.jobs.run_folder import stored_as, stored_settings
from dlshogi_py.jobs.tasks import Task
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores
from dlshogi_py.usi_client.offers import Offer
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.files import weights_file
from dlshogi_py.util.notes import ignore, reporting
from dlshogi_py.util.published import publish

_MAX_PARAMETERS = 1000


def parameters_of(engine: EngineSpec, texts: Sequence[str], folder: Path) -> list[Parameter]:
    """Each starts from the SPEC's value, or where the run in `folder` did, or from its default."""
    if not 0 < len(texts) <= _MAX_PARAMETERS:
        raise UserError(f"give --parameter NAME=MIN:MAX from 1 to {_MAX_PARAMETERS} times")
    ranges, found = list(map(parse_range, texts)), dict[str, Parameter]()
    offers, path = _offers(engine), folder / Tuning.settings_file
    stored = stored_as(list[Parameter], stored_settings(path).get("parameters", []), path)
    for parameter in ranges:
        if not engine.program:
            parameter = dataclasses.replace(parameter, name=find_option(parameter.name).name)
        if parameter.name.lower() in found:
            raise UserError(f"{parameter.name} is given twice")
        if (offer := offers.get(parameter.name.lower())) is None:
            raise UserError(
                f"{engine.name or engine.program} has no option {quoted(parameter.name)}"
            )
        # USI has no type for fractions, so some engines offer them as strings.
        if offer.kind != "spin" and not re.fullmatch(r"[-+]?[0-9]*\.?[0-9]*", offer.default):
            raise UserError(f"{offer.name} is not a number, so it cannot be tuned")
        for share in (0, 1):
            offer.checked(str(parameter.value(share)))
        start = next((x.start for x in stored if x.name == parameter.name), parameter.start)
        if (text := engine.option(parameter.name)) is not None:
            start = _start(parameter, text)
        elif not stored:
            with suppress(ValueError):  # with no number for a default, it starts in the middle
                start = min(max(parameter.low, float(offer.default)), parameter.high)
        found[parameter.name.lower()] = dataclasses.replace(parameter, start=start)
    return list(found.values())


def _offers(engine: EngineSpec) -> dict[str, Offer]:
    """This engine's defaults are those that it plays with: after its model's .ini."""
    if engine.program:
        with Reaper() as reaper:
            return ManagedEngine(engine, {}, own_cores(), reaper, pinned=False).offers()
    model = model_of(engine)
    with reporting(notify=ignore):  # the engine itself will tell of a bad line
        ini = models_ini(weights_file(model)) if model else {}
    return {
        x.name.lower(): Offer(x.name, x.kind, str(ini.get(x.name, x.default)), x.low, x.high)
        for x in OPTIONS
    }


def _start(parameter: Parameter, text: str) -> float:
    try:
        if parameter.low <= float(text) <= parameter.high:
            return float(text)
    except ValueError:
        pass
    bounds = f"{parameter.value(0)} to {parameter.value(1)}"
    raise UserError(
        f"{parameter.name} starts at {quoted(text)}, which is not in its range, {bounds}"
    )


def _texts(values: Mapping[str, float]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def _assignments(values: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


class Tuning(Match):
    """Both engines of its settings are the one to tune."""

    settings_file, outputs = "tune.json", ("result.json", "tuned.ini")
    growing = ()  # the size of its steps depends on the number of games

    def __init__(
        self,
        settings: MatchSettings,
        parameters: Sequence[Parameter],
        folder: Path,
    ) -> None:
        self._parameters = parameters
        self._spsa = Spsa(parameters, settings.games, settings.seed)
        self._start = self._spsa.values
        self._first_of_pair: dict[int, Task] = {}
        # Named from the start, so that an engine which lacks one is refused before any game.
        engine = settings.engines[0].with_options(_texts(self._start))
        settings = dataclasses.replace(settings, engines=(engine, engine))
        if settings.games % 2:
            raise UserError("tune plays its games in pairs, so --games must be even")
        super().__init__(settings, folder)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"parameters": list(map(dataclasses.asdict, self._parameters))}

    def next_game(self, number: int) -> Task:
        if partner := self._first_of_pair.pop(number - 1, None):
            return Task(number, partner.load)
        if (partner_number := number + (1 if number % 2 else -1)) in self.standings.games:
            return Task(number, saved_options(self.folder, partner_number))
        game = Task(number, list(map(_texts, self._spsa.perturbed(number))))
        if number % 2:
            self._first_of_pair[number] = game
        return game

    def count(self, game: GameSummary) -> None:
        had = len(self.standings.counted)
        super().count(game)
        for counted in (game for pair in self.standings.counted[had:] for game in pair):
            self._spsa.add(counted.number, counted.half_points)

    def status(self) -> str:
        return " ".join(_assignments(self._spsa.values)[:4])

    def conclude(self, result: dict[str, Any]) -> dict[str, Any]:
        lines = _assignments(self._spsa.values)
        publish(self.folder / "tuned.ini", "".join(f"{x}\n" for x in lines).encode())
        engine = result["engines"][0]
        return {
            "start": self._start,
            "tuned": self._spsa.values,
            **{key: result[key] for key in ("games", "draws", "endings", "duplicates", "releases")},
            "faults": dict(sum(map(Counter, result["faults"]), Counter[str]())),
            "engine": engine | {"name": engine["identity"]["name"]},
        }
