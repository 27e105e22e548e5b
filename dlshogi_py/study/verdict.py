"""A study's findings in words."""

import math
from collections.abc import Mapping
from typing import Any

from dlshogi_py.arena.stats import games_to_resolve

Study = Mapping[str, Any]
_BUSY_ENOUGH = 0.8  # below this share of the GPU's own rate, the search is what limits the speed
_SMALLEST_ELO = 10.0  # a smaller difference would take too many games to be worth resolving


def elo_text(match: Mapping[str, Any]) -> str:
    low, high = match["elo_interval"]
    return f"{match['elo']:+.0f} Elo, 95% interval {low:+.0f} to {high:+.0f}"


def float_side(study: Study) -> str:
    return "FP16" if study["sides"]["fp16"]["precision"] == "fp16" else "FP16 weights run in FP32"


def is_simulated(study: Study) -> bool:
    """Then the speeds, and the games at equal time, say nothing about real INT8."""
    return any(side["simulated"] for side in study["sides"].values())


def busy_share(side: Mapping[str, Any]) -> float | None:
    """The search's evaluations a second as a share of the device's own. None if not measured."""
    rates = side.get("evaluations_per_second")
    return min(float(rates["search"] / rates["device"]), 1.0) if rates else None


def cpu_limited(side: Mapping[str, Any]) -> bool:
    return bool(side["on_gpu"]) and (share := busy_share(side)) is not None and share < _BUSY_ENOUGH


def _speed(study: Study) -> str:
    int8 = study["sides"]["int8"]
    where = f"On {int8['backend']} ({int8['device']}), INT8"
    if int8.get("form"):
        where += f" in the {int8['form']} form (policy KL {int8['errors']['policy_kl']:.2g})"
    if is_simulated(study):
        return f"{where} is only simulated, so its speed and its games at equal time show nothing."
    ratio = study["nps"]["ratio"]["median"]
    text = f"{where} searches {ratio:.2f} times as fast as {float_side(study)}"
    limited = [
        f"{busy_share(side):.0%} in {name.upper()}"
        for name, side in study["sides"].items()
        if cpu_limited(side)
    ]
    if limited:
        text += f", but the CPU was the limit: it kept the GPU busy {' and '.join(limited)}"
    return f"{text}."


def _is_resolved(match: Mapping[str, Any]) -> bool:
    low, high = match["elo_interval"]
    return bool(low > 0 or high < 0)


def _strength(match: Mapping[str, Any]) -> str:
    finding = "the difference is not resolved"
    if _is_resolved(match):
        finding = f"it is {'stronger' if match['elo'] > 0 else 'weaker'}"
    low, high = match["elo_interval"]
    facts = [f"{match['elo']:+.0f} Elo, {low:+.0f} to {high:+.0f}", f"{match['games']:,} games"]
    forfeits = sum(sum(causes.values()) for causes in match["faults"])
    facts += [f"{forfeits} forfeited"] * bool(forfeits)
    facts += [f"{match['duplicates']} duplicated"] * bool(match["duplicates"])
    return f"{finding} ({', '.join(facts)})"


def _more_games(match: Mapping[str, Any]) -> tuple[int, float]:
    """How many, rounded up to two digits, and the difference in Elo that they would resolve."""
    elo = max(abs(match["elo"]), _SMALLEST_ELO)
    more = max(games_to_resolve(match["pentanomial"], elo) - match["games"], 2)
    unit = 10 ** max(len(str(more)) - 2, 0)
    return unit * math.ceil(more / unit), elo


def verdict(study: Study) -> str:
    """What ran and how fast; how strong it is; and what would settle whatever is left open."""
    matches = {"equal time": study["equal_time"], "equal nodes": study["equal_nodes"]}
    if is_simulated(study):
        del matches["equal time"]
    findings = "; at ".join(f"{limit} {_strength(match)}" for limit, match in matches.items())
    sentences = [_speed(study), f"At {findings}."]
    needs = {limit: _more_games(x) for limit, x in matches.items() if not _is_resolved(x)}
    if needs:
        counts = " and ".join(f"{n:,} more games at {limit}" for limit, (n, _) in needs.items())
        sizes = " and ".join(dict.fromkeys(f"{elo:.0f}" for _, elo in needs.values()))
        sentences.append(f"About {counts} would resolve {sizes} Elo.")
    return " ".join(sentences)
