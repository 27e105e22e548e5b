"""A reviewed game as a KIF with comments, and as a picture of the win rate."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import rsshogi.core

from dlshogi_py.data.record import Record
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.data.text.kif_writer import keeps_variations, kif_text
from dlshogi_py.data.writers import encode_kif, encoding_notes, outside_cp932, variations_note
from dlshogi_py.engine.scores import centipawns
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.files import write_whole
from dlshogi_py.pictures import BLUE, picture

_SHOWN_PLIES = 8
# The word that a GUI's users know, and the colour in the picture.
_STYLES = {
    "blunder": ("悪手", "#c4161c"),
    "mistake": ("疑問手", "#d9730d"),
    "inaccuracy": ("緩手", "#b8a000"),
}
_EARLIER_NOTES = re.compile(
    r"(?m)^(【\w+】\w+: loses \d+ points\nBetter: .*\n)?Black's win rate [\d.]+%$\n?"
)


def _japanese(board: rsshogi.core.Board, line: Sequence[str]) -> str:
    board, words = board.copy(), []
    for usi in line[:_SHOWN_PLIES]:
        if usi == "win":
            return "入玉宣言"
        words.append(str(rsshogi.core.Move.from_usi(usi).to_ki2(board)))
        board.apply_usi(usi)
    return "".join(words)


def write_review(
    record: Record, verdicts: Sequence[Verdict], kif: Path, png: Path, notify: Callable[[str], None]
) -> None:
    """`notify` hears of what the KIF cannot hold."""
    board, comments = rsshogi.core.Board(record.sfen), []
    for verdict in verdicts:
        rate = verdict.black_win_rate
        lines = [f"Black's win rate {rate:.1%}", f"#評価値={centipawns(rate, SCORE_SCALE)}"]
        if verdict.mark:
            lost = f"loses {verdict.points} points"
            lines[:0] = [
                f"【{_STYLES[verdict.mark][0]}】{verdict.mark}: {lost}",
                f"Better: {_japanese(board, verdict.best_line)}",
            ]
        comments.append("\n".join(lines))
        board.apply_usi(verdict.move)
    own = tuple(_EARLIER_NOTES.sub("", comment) for comment in record.comments)
    record = dataclasses.replace(record, comments=own)
    text = kif_text(record, comments)
    write_whole(kif, encode_kif(text, kif.suffix.lower()))
    for note in encoding_notes(kif, outside_cp932(text)):
        notify(note)
    if not keeps_variations(record):
        notify(variations_note(kif, record.variations.count))

    with picture(png) as axes:
        axes.axhline(50, color="black", linewidth=0.8)
        rates = {verdict.number: 100 * verdict.black_win_rate for verdict in verdicts}
        axes.plot(list(rates), list(rates.values()), color=BLUE, marker="." * (len(rates) < 20))
        for mark, (_, color) in _STYLES.items():
            if numbers := [verdict.number for verdict in verdicts if verdict.mark == mark]:
                axes.plot(numbers, [rates[n] for n in numbers], "o", color=color, label=mark)
                axes.legend(frameon=False)
        axes.set(xlabel="move", ylabel="Black's win rate, %", ylim=(-2, 102))
