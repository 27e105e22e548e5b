"""Win rates as scores."""

import math

MAX_SCORE = 30_000


def centipawns(win_rate: float, scale: float) -> int:
    if not 0 < win_rate < 1:
        return MAX_SCORE if win_rate > 0 else -MAX_SCORE
    return max(-MAX_SCORE, min(MAX_SCORE, round(scale * math.log(win_rate / (1 - win_rate)))))


def win_rate_of(score: int, scale: float) -> float:
    return 1 / (1 + math.exp(-score / scale))
