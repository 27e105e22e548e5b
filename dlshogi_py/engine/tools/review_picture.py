"""A reviewed game's win rate as a picture, with the players and the marked moves."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib import font_manager

from dlshogi_py.data.record import Record
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.engine.tools.review_files import player_names
from dlshogi_py.engine.tools.wording import Wording, japanese_moves
from dlshogi_py.rules.board import Board
from dlshogi_py.util.display import BLUE, picture
from dlshogi_py.util.notes import notify

_COLORS = {
    "blunder": "#c4161c",
    "mistake": "#d9730d",
    "inaccuracy": "#b8a000",
    "missed mate": "#7b3fb5",
}
_LABELLED = 12  # the worst so many marked moves; more would cover each other
_NAME_LENGTH = 24
# matplotlib's own font has no Japanese. These come with Windows, macOS and Linux desktops.
_JAPANESE_FONTS = (
    *("Yu Gothic", "Meiryo", "MS Gothic", "Hiragino Sans"),
    *("Noto Sans CJK JP", "IPAexGothic", "IPAGothic", "VL Gothic"),
)


def draw_review(record: Record, verdicts: Sequence[Verdict], png: Path, words: Wording) -> bytes:
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *[name for name in _JAPANESE_FONTS if name in installed][:1]]
    glyphs = {
        chr(code)
        for name in fonts
        for code in font_manager.get_font(font_manager.findfont(name)).get_charmap()
    }
    wanted = "".join(player_names(record, words)) + words.say("Black")
    if len(fonts) == 1 and not glyphs.issuperset(wanted):
        notify(f"{png} has no Japanese text, for want of a font such as Noto Sans CJK JP")
        words = Wording()
    black, white = (
        name[:_NAME_LENGTH] if glyphs.issuperset(name) else words.say(side)
        for name, side in zip(player_names(record, words), ("Black", "White"), strict=True)
    )
    moves = [verdict.move for verdict in verdicts]
    moves = japanese_moves(Board(record.sfen), moves) if words.japanese else moves
    texts = {x.number: f"{x.number} {move}" for x, move in zip(verdicts, moves, strict=True)}
    rates = {verdict.number: 100 * verdict.black_win_rate for verdict in verdicts}
    marked = sorted((x for x in verdicts if x.mark), key=lambda x: (not x.missed_mate, -x.loss))

    # A name is text, even with dollar signs in it.
    settings = matplotlib.rc_context({"font.family": fonts, "text.parse_math": False})
    with settings, picture(content := io.BytesIO()) as axes:
        axes.axhline(50, color="black", linewidth=0.8)
        axes.plot(list(rates), list(rates.values()), color=BLUE, marker="." * (len(rates) < 20))
        for mark, color in _COLORS.items():
            if numbers := [verdict.number for verdict in marked if verdict.mark == mark]:
                heights = [rates[number] for number in numbers]
                axes.plot(numbers, heights, "o", color=color, label=words.say(mark))
                axes.legend(frameon=False, fontsize="small")
        for x in marked[:_LABELLED]:
            # Black's mistakes take the line down, so their labels go below it.
            below = x.side == "black" if 25 < rates[x.number] < 75 else rates[x.number] > 50
            axes.annotate(
                texts[x.number],
                (x.number, rates[x.number]),
                (0, -6 if below else 6),
                textcoords="offset points",
                rotation=90,
                ha="center",
                va="top" if below else "bottom",
                fontsize="x-small",
                color=_COLORS[str(x.mark)],
            )
        axes.set_title(f"▲{black}    △{white}")
        axes.set(xlabel=words.say("move number"), ylim=(-2, 102))
        axes.set_ylabel(words.say("Black's win rate, %"))
    return content.getvalue()
