"""`stats --plot`: lengths, results, endings, and how well scores foretell results."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlshogi_py.util.display import BLUE

_LENGTH_BARS = 50


def draw_stats(stats: Mapping[str, Any], png: BinaryIO) -> None:
    figure = Figure((10, 7), dpi=120, layout="constrained")
    figure.suptitle(
        f"{stats['games']:,} games; {stats['positions']:,} positions, "
        f"of which {stats['unique_positions']:,} are different"
    )
    results, endings, lengths, scores = figure.subplots(2, 2).flat
    _bars(results, "Results", stats["results"])
    _bars(endings, "Endings", stats["endings"])
    _lengths(lengths, stats["games_by_length"])
    _scores(scores, stats["positions_by_win_rate"])
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png, format="png", metadata={"Software": None})


def _nothing(axes: Axes, words: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, words, ha="center", va="center", color="grey")


def _bars(axes: Axes, title: str, counts: Mapping[str, int]) -> None:
    axes.set_title(title)
    if not (total := sum(counts.values())):
        _nothing(axes, "no games")
        return
    bars = axes.barh([name.replace("_", " ") for name in counts], [*counts.values()], color=BLUE)
    axes.bar_label(bars, [f"{n:,} ({n / total:.1%})" for n in counts.values()], padding=3)
    axes.set(xlim=(0, 1.45 * max(counts.values())), ylim=(max(len(counts), 4) - 0.4, -0.6))
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)


def _lengths(axes: Axes, games_by_length: list[list[int]]) -> None:
    axes.set_title("Lengths")
    if not games_by_length:
        _nothing(axes, "no games")
        return
    lengths, games = np.array(games_by_length).T
    # An even width, since the winner decides whether a game's length is odd.
    width = 2 * (lengths[-1] // (2 * _LENGTH_BARS) + 1)
    edges = np.arange(0.5, max(lengths[-1], 20) + width, width).tolist()
    axes.hist(lengths, edges, weights=games, color=BLUE)
    axes.set(xlabel="moves", ylabel="games")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5]))
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5]))


def _scores(axes: Axes, bins: list[dict[str, float]]) -> None:
    axes.set_title("Scores against results")
    if not bins:
        _nothing(axes, "no position has both")
        return
    expected, actual = ([100 * x[key] for x in bins] for key in ("expected", "actual"))
    axes.plot([50, 100], [50, 100], color="grey", linewidth=0.8, label="scores that come true")
    axes.plot(expected, actual, "o-", color=BLUE, label="these")
    axes.legend(frameon=False)
    axes.set(xlabel="the leader's win rate by the score, %", ylabel="the points that it took, %")
