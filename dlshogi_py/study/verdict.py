"""A study's findings in words."""

from collections.abc import Mapping
from typing import Any


def elo_text(match: Mapping[str, Any]) -> str:
    low, high = match["elo_interval"]
    return f"{match['elo']:+.0f} Elo, 95% interval {low:+.0f} to {high:+.0f}"


def _strength(match: Mapping[str, Any]) -> str:
    low, high = match["elo_interval"]
    finding = f"the difference is not resolved by {match['games']} games"
    if low > 0 or high < 0:
        finding = f"it is {'stronger' if low > 0 else 'weaker'} over {match['games']} games"
    forfeits = sum(sum(causes.values()) for causes in match["faults"])
    caveats = [f"{forfeits} forfeited"] * bool(forfeits)
    caveats += [f"{match['duplicates']} duplicated"] * bool(match["duplicates"])
    return f"{finding} ({'; '.join([elo_text(match), *caveats])})"


def float_side(study: Mapping[str, Any]) -> str:
    return "FP16" if study["sides"]["fp16"]["precision"] == "fp16" else "FP16 weights run in FP32"


def verdict(study: Mapping[str, Any]) -> str:
    return (
        f"INT8 searches {study['nps']['ratio']['median']:.2f} times as fast as "
        f"{float_side(study)}; at equal time {_strength(study['equal_time'])}, and at equal nodes "
        f"{_strength(study['equal_nodes'])}."
    )
