"""A study's findings in words."""

import math
from collections.abc import Mapping
from typing import Any

from dlshogi_py.arena.stats import games_to_resolve

Study = Mapping[str, Any]
_BUSY_ENOUGH = 0.8  # below this share of the GPU's own rate, the search is what limits the speed
_PRECISIONS = (20, 10)  # in Elo either way; the first that a match has yet to reach is advised
_RARE_FORFEITS = 0.01  # of the games; so few move the result by 4 Elo at most


def elo_text(match: Mapping[str, Any]) -> str:
    low, high = match["elo_interval"]
    return f"{match['elo']:+.0f} Elo, 95% interval {low:+.0f} to {high:+.0f}"


def float_side(study: Study) -> str:
    int8, fp16 = (study["sides"][name] for name in ("int8", "fp16"))
    if fp16["backend"] != int8["backend"]:
        return f"{fp16['precision'].upper()} on {fp16['backend']} ({fp16['device']})"
    return "FP16" if fp16["precision"] == "fp16" else "FP16 weights run in FP32"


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
    ratio = study["nps"]["ratio"]
    text = f"{where} searches {ratio['median']:.2f} times as fast as {float_side(study)}"
    text += f" ({ratio['least']:.2f} to {ratio['most']:.2f})"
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


def _forfeits(match: Mapping[str, Any]) -> int:
    return sum(sum(causes.values()) for causes in match["faults"])


def is_reliable(match: Mapping[str, Any]) -> bool:
    return bool(_forfeits(match) <= _RARE_FORFEITS * match["games"])


def _strength(match: Mapping[str, Any]) -> str:
    if not is_reliable(match):
        return (
            f"the run is unreliable ({_forfeits(match)} of {match['games']:,} games forfeited, as "
            "on a busy computer), so play it again in a new folder"
        )
    finding = "the difference is not resolved"
    if _is_resolved(match):
        finding = f"it is {'stronger' if match['elo'] > 0 else 'weaker'}"
    low, high = match["elo_interval"]
    facts = [f"{match['elo']:+.0f} Elo, {low:+.0f} to {high:+.0f}", f"{match['games']:,} games"]
    facts += [f"{_forfeits(match)} forfeited"] * bool(_forfeits(match))
    repeats = 2 * match["repeated_pairs"]
    facts += [f"{repeats} of them left out as repeats"] * bool(repeats)
    return f"{finding} ({', '.join(facts)})"


def _advice(flag: str, match: Mapping[str, Any]) -> str | None:
    """The measured difference is mostly noise, so the games are counted for a precision."""
    if _is_resolved(match) or not is_reliable(match):
        return None
    for elo in _PRECISIONS:
        if (games := games_to_resolve(match["pentanomial"], elo)) > match["games"]:
            unit = 10 ** max(len(str(games)) - 2, 0)
            return f"{flag} {unit * math.ceil(games / unit)} for {elo} Elo either way"
    return None


def _matches(study: Study) -> dict[str, Mapping[str, Any]]:
    limits = ["nodes"] if is_simulated(study) else ["time", "nodes"]
    return {limit: study[f"equal_{limit}"] for limit in limits}


def findings(study: Study) -> str:
    """What ran, how fast, and how strong it is."""
    strengths = [f"{limit} {_strength(match)}" for limit, match in _matches(study).items()]
    return f"{_speed(study)} At equal {'; at equal '.join(strengths)}."


def verdict(study: Study) -> str:
    """The findings, and for the study's author what would settle whatever is left open."""
    matches, sentences = _matches(study), [findings(study)]
    advice = [_advice(f"--{limit.removesuffix('s')}-games", x) for limit, x in matches.items()]
    if any(match["repeated_pairs"] for match in matches.values()):
        sentences.append("A narrower interval needs more openings, in a new folder.")
    elif any(advice):
        sentences.append(f"To narrow that, go on with {', and '.join(filter(None, advice))}.")
    return " ".join(sentences)
