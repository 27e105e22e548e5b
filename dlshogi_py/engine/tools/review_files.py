"""A reviewed game as a KIF, with comments, and the better lines as variations."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from dlshogi_py.data.record import Record, Variations, pack_ply
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.data.text.kif_writer import keeps_variations, kif_text, with_variations
from dlshogi_py.data.writers import encode_kif, encoding_notes, outside_cp932, variations_note
from dlshogi_py.engine.scores import centipawns
from dlshogi_py.engine.tools.review import Verdict
from dlshogi_py.engine.tools.wording import Wording, is_handicap, japanese_moves
from dlshogi_py.rules.board import Board
from dlshogi_py.rules.notation import parse_move
from dlshogi_py.util.notes import notify

_SHOWN_PLIES = 8
_OUR_LINE = "The engine's line"  # the comment on a variation's first move
_OUR_NAME = "#エンジン=dlshogi-py"  # as ShogiHome signs an analysis
_EARLIER_NOTES = re.compile(
    r"(?m)^(【\w+】.*\n(Better|最善手順): .*\n)?(【\d+手詰み】.*\n)?"
    r"(Black's win rate|[先下]手の勝率) [\d.]+%$\n?"
    rf"(#評価値=-?\d+\n{_OUR_NAME}$\n?)?"
)


def side_names(record: Record, words: Wording) -> tuple[str, str]:
    return words.sides(handicap=record.handicap_titles or is_handicap(Board(record.sfen)))


def player_names(record: Record, words: Wording) -> tuple[str, str]:
    sides = side_names(record, words)
    black, white = ("".join(filter(str.isprintable, " ".join(x.split()))) for x in record.names)
    if black == white:  # as when an engine plays itself
        return f"{black} {sides[0]}".strip(), f"{white} {sides[1]}".strip()
    return black or sides[0], white or sides[1]


def fault_text(verdict: Verdict, words: Wording) -> str:
    parts = [words.say("loses {} points", verdict.points)] * (verdict.mark != "missed mate")
    if verdict.missed_mate:
        parts.append(words.say("misses a mate in {}", verdict.missed_mate))
    if verdict.black_mate and (verdict.black_mate > 0) != (verdict.side == "black"):
        parts.append(words.say("allows a mate in {}", abs(verdict.black_mate)))
    return ", ".join(parts)


def _comment(verdict: Verdict, board: Board, sides: tuple[str, str], words: Wording) -> str:
    rate, lines = verdict.black_win_rate, []
    if verdict.mark:
        # The Japanese word is there in either language, since it is what a GUI's users know.
        mark = f"【{Wording(japanese=True).say(verdict.mark)}】"
        mark += "" if words.japanese else f"{verdict.mark}: "
        better = "".join(japanese_moves(board, verdict.best_line[:_SHOWN_PLIES]))
        lines += [mark + fault_text(verdict, words), words.say("Better: {}", better)]
    if mate := verdict.black_mate:
        lines.append(f"【{abs(mate)}手詰み】" + words.say("{} wins by mate", sides[mate < 0]))
    lines.append(words.say("{}'s win rate {:.1%}", sides[0], rate))
    return "\n".join([*lines, f"#評価値={centipawns(rate, SCORE_SCALE)}", _OUR_NAME])


def _without_earlier_review(record: Record) -> Record:
    ours = {(0, f"*{Wording(japanese).say(_OUR_LINE)}") for japanese in (False, True)}
    branches = record.variations.kif
    # One that the user has since branched from stays, or that branch would lose its start.
    starts = [branch[0][0] for branch in branches]
    kept = tuple(
        branch
        for i, branch in enumerate(branches)
        if ours.isdisjoint(branch[2:3]) or starts[i + 1 : i + 2] > starts[i : i + 1]
    )
    # A move's score is the last in its comment, which in a review is ours.
    reviewed = {i for i, text in enumerate(record.comments[1:]) if _EARLIER_NOTES.search(text)}
    scores = [0 if ply in reviewed else score for ply, score in enumerate(record.scores)]
    return dataclasses.replace(
        record,
        plies=b"".join(map(pack_ply, record.moves, scores, record.candidates)),
        level_plies=record.level_plies - reviewed,
        comments=tuple(_EARLIER_NOTES.sub("", comment) for comment in record.comments),
        variations=Variations(record.variations.count - len(branches) + len(kept), kept),
    )


def review_kif(record: Record, verdicts: Sequence[Verdict], kif: Path, words: Wording) -> bytes:
    """`notify` hears of what the KIF cannot hold."""
    board, comments, better = Board(record.sfen), [], {}
    sides = side_names(record, words)
    for ply, verdict in enumerate(verdicts, 1):
        comments.append(_comment(verdict, board, sides, words))
        if verdict.mark and verdict.best_line != ("win",):
            better[ply] = list(map(parse_move, verdict.best_line))
        board.push(verdict.move)
    record = _without_earlier_review(record)
    text = kif_text(with_variations(record, better, words.say(_OUR_LINE)), comments)
    for note in encoding_notes(kif, outside_cp932(text)):
        notify(note)
    if not keeps_variations(record):
        notify(variations_note(kif, record.variations.count))
    return encode_kif(text, kif.suffix.lower())
