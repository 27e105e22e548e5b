"""SPSA: each game is between two opposite perturbations, and the values move towards its winner."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dlshogi_py.util.errors import UserError, quoted

# In shares of a parameter's range, at the last game. The step is divided by the square root of the
# number of games, so chance alone moves a value about as far in a run of any length.
_PERTURBATION, _STEP = 0.15, 0.12
# Spall's exponents, by which the two shrink during a run.
_PERTURBATION_DECAY, _STEP_DECAY = 0.101, 0.602
_NUMBER = r"\s*([-+]?(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}))\s*"


@dataclass(frozen=True)
class Parameter:
    name: str
    low: float
    high: float
    start: float
    whole: bool  # its values are integers

    def value(self, share: float, dither: float = 0.5) -> float:
        """At that share of its range. A whole one is rounded down after `dither` is added."""
        value = self.low + min(max(share, 0), 1) * (self.high - self.low)
        return math.floor(value + dither) if self.whole else float(f"{value:.6g}")


def parse_range(text: str) -> Parameter:
    """`NAME=MIN:MAX`. It starts in the middle."""
    found = re.fullmatch(rf"\s*([^\s=]+(?: [^\s=]+)*)\s*={_NUMBER}:{_NUMBER}", text)
    if found is None:
        raise UserError(f"a parameter is NAME=MIN:MAX, such as C_init=80:200, not {quoted(text)}")
    low, high = float(found[2]), float(found[3])
    if low >= high:
        raise UserError(f"the range of {found[1]} must go from its least value to a greater one")
    return Parameter(found[1], low, high, (low + high) / 2, "." not in found[2] + found[3])


class Spsa:
    """Games 1 and 2 are a pair with the same perturbation, and so on."""

    def __init__(self, parameters: Sequence[Parameter], games: int, seed: int) -> None:
        self._parameters, self._games, self._seed = parameters, games, seed
        self._shares = [(p.start - p.low) / (p.high - p.low) for p in parameters]

    @property
    def values(self) -> dict[str, float]:
        return {p.name: p.value(x) for p, x in zip(self._parameters, self._shares, strict=True)}

    def perturbed(self, number: int) -> tuple[dict[str, float], dict[str, float]]:
        """The first and the second engine's values for that game."""
        size = _PERTURBATION * (self._games / (number + number % 2)) ** _PERTURBATION_DECAY
        first, second = {}, {}
        for parameter, share, (sign, dither) in zip(
            self._parameters, self._shares, self._draws(number), strict=True
        ):
            # The two values of a whole number with a short range must still differ.
            least = 0.5 / (parameter.high - parameter.low) if parameter.whole else 0
            offset = sign * max(size, least)
            first[parameter.name] = parameter.value(share + offset, dither)
            second[parameter.name] = parameter.value(share - offset, dither)
        return first, second

    def add(self, number: int, half_points: int) -> None:
        """`half_points` are the first engine's: 2 for a win."""
        games, delay = self._games, self._games / 10  # which keeps the first steps from being huge
        step = _STEP / math.sqrt(games) * ((delay + games) / (delay + number)) ** _STEP_DECAY
        self._shares = [
            min(max(share + sign * step * (half_points - 1), 0), 1)
            for share, (sign, _) in zip(self._shares, self._draws(number), strict=True)
        ]

    def _draws(self, number: int) -> list[tuple[int, float]]:
        """For each parameter, its direction and its dither."""
        chance = random.Random(f"{self._seed} {(number - 1) // 2}")
        return [(1 if chance.random() < 0.5 else -1, chance.random()) for _ in self._parameters]
