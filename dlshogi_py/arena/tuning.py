"""`tune`: a match of one engine against itself, whose options SPSA sets for each game."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import Cluster, Match, MatchSettings
from dlshogi_py.arena.match_play import GameWithOptions
from dlshogi_py.arena.spsa import Parameter, Spsa, parse_range
from dlshogi_py.arena.standings import GameSummary
from dlshogi_py.engine.options import find_option, parse_value
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.files import write_whole
from dlshogi_py.progress import Progress
from dlshogi_py.usi_client.spec import EngineSpec

_MAX_PARAMETERS = 1000


def parameters_of(engine: EngineSpec, texts: Sequence[str]) -> list[Parameter]:
    """Each starts from the SPEC's value, if it gives one."""
    if not 0 < len(texts) <= _MAX_PARAMETERS:
        raise UserError(f"give --parameter NAME=MIN:MAX from 1 to {_MAX_PARAMETERS} times")
    found: dict[str, Parameter] = {}
    for parameter in map(parse_range, texts):
        if parameter.name.lower() in found:
            raise UserError(f"{parameter.name} is given twice")
        if not engine.program:
            option = find_option(parameter.name)
            if option.kind != "spin":
                raise UserError(f"{option.name} is not a number, so it cannot be tuned")
            parameter = dataclasses.replace(parameter, name=option.name)
            for share in (0, 1):
                parse_value(option, parameter.value(share))
        if (text := engine.option(parameter.name)) is not None:
            parameter = dataclasses.replace(parameter, start=_start(parameter, text))
        found[parameter.name.lower()] = parameter
    return list(found.values())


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


def run_tuning(
    settings: MatchSettings,
    parameters: Sequence[Parameter],
    folder: Path,
    progress: Progress,
    notify: Callable[[str], None],
    cluster: Cluster | None,
) -> dict[str, Any]:
    """Both engines of `settings` are the one to tune."""
    return _Tuning(settings, parameters, folder, progress, notify, cluster).run()


def _texts(values: Mapping[str, float]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def _assignments(values: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


class _Tuning(Match):
    settings_file, outputs = "tune.json", ("result.json", "tuned.ini")
    extensible = False  # the size of its steps depends on the number of games

    def __init__(
        self,
        settings: MatchSettings,
        parameters: Sequence[Parameter],
        folder: Path,
        progress: Progress,
        notify: Callable[[str], None],
        cluster: Cluster | None,
    ) -> None:
        self._parameters = parameters
        self._spsa = Spsa(parameters, settings.games, settings.seed)
        self._start = self._spsa.values
        self._first_of_pair: dict[int, GameWithOptions] = {}
        # Named from the start, so that an engine which lacks one is refused before any game.
        engine = settings.engines[0].with_options(_texts(self._start))
        settings = dataclasses.replace(settings, engines=(engine, engine))
        if settings.games % 2:
            raise UserError("tune plays its games in pairs, so --games must be even")
        super().__init__(settings, folder, progress, notify, cluster)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"parameters": list(map(dataclasses.asdict, self._parameters))}

    def next_game(self, number: int) -> GameWithOptions:
        if partner := self._first_of_pair.pop(number - 1, None):
            return GameWithOptions(number, partner.options)
        game = GameWithOptions(number, list(map(_texts, self._spsa.perturbed(number))))
        if number % 2:
            self._first_of_pair[number] = game
        return game

    def count(self, game: GameSummary) -> None:
        super().count(game)
        self._spsa.add(game.number, game.half_points)

    def status(self) -> str:
        return " ".join(_assignments(self._spsa.values)[:4])

    def conclude(self, result: dict[str, Any]) -> dict[str, Any]:
        # Again in order of number, so that the saved games alone decide the values.
        spsa = Spsa(self._parameters, self.settings.games, self.settings.seed)
        for number, game in sorted(self.standings.games.items()):
            spsa.add(number, game.half_points)
        lines = _assignments(spsa.values)
        write_whole(self.folder / "tuned.ini", "".join(f"{line}\n" for line in lines).encode())
        engine = result["engines"][0]
        return {
            "start": self._start,
            "tuned": spsa.values,
            **{key: result[key] for key in ("games", "draws", "endings", "duplicates", "releases")},
            "faults": dict(sum(map(Counter, result["faults"]), Counter[str]())),
            "engine": engine | {"name": engine["identity"]["name"]},
        }
