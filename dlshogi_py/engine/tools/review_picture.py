"""A reviewed game's win rate as a picture, with the players and the marked moves."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, takewhile
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dlshogi_py.data.record import Record
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.engine.tools.review_files import player_names, side_names
from dlshogi_py.engine.tools.wording import Wording, japanese_moves
from dlshogi_py.rules.board import Board
from dlshogi_py.util.display import BLUE, picture
from dlshogi_py.util.notes import notify

_MARKERS = {
    "blunder": ("X", "#b3121a"),
    "mistake": ("s", "#c25400"),
    "inaccuracy": ("o", "#8a7400"),
    "missed mate": ("D", "#6a2fa8"),
}
# Labels stand in two rows, clear of the curve: White's above it and Black's below. Each row has so
# many places, each wide enough for the longest move.
_PLACES = 5
_ROW_HEIGHTS = {"white": 116, "black": -16}
_NAME_LENGTH = 24
# matplotlib's own font has no Japanese. These come with Windows, macOS and Linux desktops.
_JAPANESE_FONTS = (
    *("Yu Gothic", "Meiryo", "MS Gothic", "Hiragino Sans"),
    *("Noto Sans CJK JP", "IPAexGothic", "IPAGothic", "VL Gothic"),
)


class _Label(NamedTuple):
    verdict: Verdict
    text: str
    color: str


def _japanese_font() -> list[str]:
    """One, or none."""
    manager = font_manager.fontManager
    if set(manager.get_font_names()).isdisjoint(_JAPANESE_FONTS):
        # matplotlib lists the fonts once, and so misses one that was installed on our advice.
        for path in set(font_manager.findSystemFonts()) - {x.fname for x in manager.ttflist}:
            with suppress(OSError, RuntimeError):
                manager.addfont(path)
    return [name for name in _JAPANESE_FONTS if name in manager.get_font_names()][:1]


def _labels(record: Record, verdicts: Sequence[Verdict], words: Wording) -> list[_Label]:
    """The most telling first: where the game's last mate begins, missed mates, the worst moves."""
    moves = [verdict.move for verdict in verdicts]
    moves = japanese_moves(Board(record.sfen), moves) if words.japanese else moves
    names = {x.number: f"{x.number} {move}" for x, move in zip(verdicts, moves, strict=True)}
    labels = []
    for x in sorted(verdicts, key=lambda x: (not x.missed_mate, -x.loss)):
        if x.mark:
            fault = words.say("missed mate" if x.missed_mate else x.mark)
            labels.append(_Label(x, f"{names[x.number]}\n{fault}", _MARKERS[x.mark][1]))
    last = verdicts[-1].black_mate or 0
    mating = takewhile(lambda x: (x.black_mate or 0) * last > 0, reversed(verdicts))
    for x in [x for x in mating if (x.side == "black") == (last > 0)][-1:]:
        text = f"{names[x.number]}\n{words.say('mate {}', abs(x.black_mate or 0))}"
        labels.insert(0, _Label(x, text, "black"))
    return labels


def _draw_row(axes: Axes, labels: Sequence[_Label], height: float) -> None:
    """In the order of play, and as near to their moves as the places allow."""
    labels = sorted(labels, key=lambda label: label.verdict.number)
    left, right = axes.get_xlim()
    places = [left + (right - left) * (place + 0.5) / _PLACES for place in range(_PLACES)]
    chosen = min(
        combinations(places, len(labels)),
        key=lambda row: sum((x - y.verdict.number) ** 2 for x, y in zip(row, labels, strict=True)),
    )
    for (verdict, text, color), place in zip(labels, chosen, strict=True):
        axes.annotate(
            text,
            (verdict.number, 100 * verdict.black_win_rate),
            (place, height),
            ha="center",
            va="center",
            bbox={"boxstyle": "round", "facecolor": "white", "edgecolor": color},
            arrowprops={"arrowstyle": "-", "color": color, "linewidth": 0.8},
        )


def draw_review(record: Record, verdicts: Sequence[Verdict], png: Path, words: Wording) -> bytes:
    fonts = ["DejaVu Sans", *_japanese_font()]
    glyphs = {
        chr(code)
        for name in fonts
        for code in font_manager.get_font(font_manager.findfont(name)).get_charmap()
    }
    wanted = "".join(player_names(record, words)) + words.say("Black")
    if len(fonts) == 1 and not glyphs.issuperset(wanted):
        notify(f"{png} has no Japanese text, for want of a font such as Noto Sans CJK JP")
        words = Wording()
    sides = side_names(record, words)
    black, white = (
        name[:_NAME_LENGTH] if glyphs.issuperset(name) else side
        for name, side in zip(player_names(record, words), sides, strict=True)
    )
    numbers, rates = [x.number for x in verdicts], [100 * x.black_win_rate for x in verdicts]

    # A name is text, even with dollar signs in it.
    style = matplotlib.rc_context({"font.family": fonts, "font.size": 12, "text.parse_math": False})
    with style, picture(content := io.BytesIO()) as axes:
        figure = axes.figure
        assert isinstance(figure, Figure)
        figure.set_size_inches(10, 6)
        figure.suptitle(f"▲{black}    △{white}")
        axes.set_title(words.say("{}'s win rate, %", sides[0]), loc="left", fontsize="medium")
        axes.set(xlabel=words.say("move number"), xlim=(numbers[0] - 1, numbers[-1] + 1))
        axes.set(ylim=(-30, 130), yticks=range(0, 101, 25))
        axes.grid(axis="y", color="0.85")
        axes.axhline(50, color="black", linewidth=0.8)
        axes.plot(numbers, rates, color=BLUE, linewidth=2, marker="." * (len(rates) < 20))
        for mark, (shape, color) in _MARKERS.items():
            if points := [(x.number, 100 * x.black_win_rate) for x in verdicts if x.mark == mark]:
                across, up = zip(*points, strict=True)
                axes.plot(across, up, shape, color=color, markersize=8, label=words.say(mark))
        if any(verdict.mark for verdict in verdicts):
            figure.legend(loc="outside lower center", ncols=len(_MARKERS), frameon=False)
        labels = _labels(record, verdicts, words)
        for side, height in _ROW_HEIGHTS.items():
            _draw_row(axes, [x for x in labels if x.verdict.side == side][:_PLACES], height)
    return content.getvalue()
