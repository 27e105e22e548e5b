"""A study's charts, as SVG."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlshogi_py.study.measurements import PERCENTILES
from dlshogi_py.study.verdict import is_simulated
from dlshogi_py.util.display import BLUE

Study = Mapping[str, Any]
_COLORS = {"int8": BLUE, "fp16": "#d9730d", "equal_time": BLUE, "equal_nodes": "#6b7280"}


def _speed(axes: Axes, study: Study) -> None:
    sizes = [row["batch_size"] for row in study["batches"]]
    for side in ("int8", "fp16"):
        median, least, most = (
            [row[side][key] for row in study["batches"]] for key in ("median", "least", "most")
        )
        label = side.upper() + ", simulated" * study["sides"][side]["simulated"]
        axes.plot(sizes, median, "o-", color=_COLORS[side], label=label)
        axes.fill_between(sizes, least, most, color=_COLORS[side], alpha=0.2, linewidth=0)
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.set(xlabel="batch size", ylabel="evaluations a second", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.legend(frameon=False)


def _layers(axes: Axes, study: Study) -> None:
    errors = [row["policy_kl"] for row in study["layer_errors"]]
    axes.bar(range(1, len(errors) + 1), [100 * x / (sum(errors) or 1) for x in errors], color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="INT8 layer, from the input", ylabel="%", xlim=(0.4, len(errors) + 0.6))


def _values(axes: Axes, study: Study) -> None:
    for side in ("int8", "fp16"):
        points = [100 * error for error in study["sides"][side]["value_errors"]]
        axes.plot(PERCENTILES, points, color=_COLORS[side], label=side.upper())
    axes.set(xlabel="percentile of positions", ylabel="points of win rate")
    axes.legend(frameon=False)


def _elo(axes: Axes, study: Study) -> None:
    reach = 50.0
    for key in ("equal_time", "equal_nodes"):
        games, elo, low, high = zip(*study[key]["history"], strict=True)
        label = study[key]["limit"] + ", simulated" * (key == "equal_time" and is_simulated(study))
        axes.plot(games, elo, color=_COLORS[key], label=label, marker="." * (len(elo) < 20))
        axes.fill_between(games, low, high, color=_COLORS[key], alpha=0.2, linewidth=0)
        # All of the curve and its last interval. The first intervals would flatten the rest.
        reach = max(reach, 1.1 * max(map(abs, elo)), 1.25 * abs(low[-1]), 1.25 * abs(high[-1]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlim(left=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="games", ylabel="Elo of INT8", ylim=(-reach, reach))
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), borderpad=0)


CHARTS: dict[str, Callable[[Axes, Study], None]] = {
    "Elo and its 95% interval, as games accrue": _elo,
    "Speed by batch size, from the slowest run to the fastest": _speed,
    "Each layer's share of the error": _layers,
    "Win-rate error against FP32": _values,
}


def svg_chart(draw: Callable[[Axes, Study], None], study: Study) -> str:
    figure = Figure((5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes, study)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": draw.__name__}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return "<svg" + text.getvalue().partition("<svg")[2]
