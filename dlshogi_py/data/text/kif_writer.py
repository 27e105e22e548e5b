"""Writes KIF, with a last line from which cshogi takes the same result."""

# ruff: noqa: RUF001

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import accumulate

import rsshogi.core

from dlshogi_py.data.record import DRAW, Record, Variations, pack_ply, win_for
from dlshogi_py.data.text.csa_writer import one_line
from dlshogi_py.data.text.diagram import STANDARD_STARTS
from dlshogi_py.data.text.draft import NO_TARGET, has_score
from dlshogi_py.data.text.kif import is_plain_field
from dlshogi_py.data.text.moves import IN_HAND, KANJI_DIGITS, KIF_NAMES, PROMOTION, moved_pieces

# The word in place of a move, and the one in the last line.
_DRAWN = {
    "repetition": ("千日手", "千日手"),
    "impasse": ("持将棋", "持将棋"),
    "move_limit": ("最大手数", "持将棋"),
    "unfinished": ("中断", "中断"),
    "other": ("引き分け", "持将棋"),
}
_LOST = {"checkmate": "詰み", "time": "切れ負け"}
_TARGETS = [file + rank for file in "１２３４５６７８９" for rank in KANJI_DIGITS]
_START_NAMES = {start[:3]: name for name, start in STANDARD_STARTS.items()}


def keeps_variations(record: Record) -> bool:
    """Not those of KI2 or JKF, nor any that branch after a last move that was left out."""
    branches = record.variations.kif
    return len(branches) == record.variations.count and all(
        0 < ply <= record.length + 1 for ply in _main_line_forks(record)
    )


def _main_line_forks(record: Record) -> set[int]:
    """A variation branches from the one before it if it starts later than that one."""
    return set(accumulate((lines[0][0] for lines in record.variations.kif), min))


def with_variations(record: Record, lines: Mapping[int, Sequence[int]], comment: str) -> Record:
    """Each of `lines` branches off at its ply, counted from 1, and begins with `comment`."""
    branches = record.variations.kif if keeps_variations(record) else ()
    forks = list(accumulate((branch[0][0] for branch in branches), min))
    ordered = list(zip(forks, branches, strict=True))
    for ply, moves in lines.items():
        plies = b"".join(pack_ply(move, 0, ()) for move in (*record.moves[: ply - 1], *moves))
        texts = _move_texts(dataclasses.replace(record, plies=plies, seconds=()))
        first, *rest = enumerate(texts[ply - 1 :], ply)
        ordered.append((ply, ((ply, ""), first, (0, f"*{comment}"), *rest)))
    # KIF lists the main line's variations from its last move back, each with its own below it.
    ordered.sort(key=lambda entry: -entry[0])
    variations = Variations(len(ordered), tuple(branch for _, branch in ordered))
    return dataclasses.replace(record, variations=variations)


def _ending(record: Record, titles: tuple[str, str]) -> tuple[str, str]:
    if record.result == DRAW:
        return _DRAWN.get(record.ending, _DRAWN["other"])
    winner, loser = titles[record.result - 1], titles[2 - record.result]
    foul = record.ending in ("foul", "perpetual_check")
    if record.result != win_for(record.last_side):
        if foul:
            return "反則負け", f"{loser}の反則負け"
        return _LOST.get(record.ending, "投了"), f"{winner}の勝ち"
    if foul:
        return "反則勝ち", f"{winner}の反則勝ち"
    if record.ending == "declaration":
        return "入玉勝ち", f"{winner}の入玉勝ち"
    return "中断", f"{winner}の勝ち"


def _comment(text: str) -> list[str]:
    """Broken wherever any reader might see a line end, so that all of it stays a comment."""
    return [f"*{line}" for line in text.splitlines()]


def _header(record: Record, titles: tuple[str, str]) -> list[str]:
    lines = [
        f"{key}：{one_line(value)}" if is_plain_field(key) else f"# {one_line(f'{key} {value}')}"
        for key, value in record.fields
    ]
    played = record.number_offset or (record.start[3] - 1) * (record.kind == "kif")
    if not played and (name := _START_NAMES.get(record.start[:3])):
        lines.append(f"手合割：{name}")
    else:
        diagram = rsshogi.core.Board(f"{record.sfen.rpartition(' ')[0]} 1").to_bod()
        lines += diagram.replace("先手", titles[0]).replace("後手", titles[1]).splitlines()
        lines += [f"手数＝{played}"] * bool(played)
    for title, name, rating in zip(titles, record.names, record.ratings, strict=True):
        lines += [f"{title}：{one_line(name)}"] * bool(name.strip())
        lines += [f"{title}レート：{rating:.0f}"] * (rating >= 1)
    return [*lines, "手数----指手---------消費時間--"]


def _move_texts(record: Record) -> list[str]:
    moves, texts, spent = record.moves, [], [0, 0]
    for ply, (move, piece) in enumerate(zip(moves, moved_pieces(record.start, moves), strict=True)):
        origin, target = move >> 7 & 127, move & 127
        text = "同　" if ply and target == moves[ply - 1] & 127 else _TARGETS[target]
        text += KIF_NAMES[piece - 1] + "成" * bool(move & PROMOTION)
        text += "打" if origin > IN_HAND else f"({origin // 9 + 1}{origin % 9 + 1})"
        seconds = int(record.seconds[ply]) if record.seconds else 0
        total = spent[ply % 2] = spent[ply % 2] + seconds
        clock = f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"
        padding = " " * (13 - len(text.encode("cp932")))
        texts.append(f"{text}{padding}({seconds // 60:2}:{seconds % 60:02}/{clock})")
    return texts


def _score_notes(record: Record, comments: Sequence[str]) -> list[str]:
    """As ShogiHome has them."""
    notes = [
        f"#評価値={score}\n" * (score is not None and not has_score(comment))
        for score, comment in zip(record.black_scores, comments[1:], strict=True)
    ]
    for ply, line in enumerate(record.expected_lines):
        notes[ply] += f"読み筋 {line}" * bool(line)
    return notes


def kif_text(record: Record, notes: Sequence[str] = ()) -> str:
    """`notes` come last in each move's comment."""
    offset, last = record.number_offset, record.number_offset + record.length
    handicap = record.handicap_titles or _START_NAMES.get(record.start[:3], "平手") != "平手"
    titles = ("下手", "上手") if handicap else ("先手", "後手")
    comments = record.comments or [""] * (record.length + 1)
    variations = record.variations.kif if keeps_variations(record) else ()
    forks = _main_line_forks(record) if variations else set()
    scores, targets = _score_notes(record, comments), record.targets
    bookmarks: dict[int, list[str]] = {}
    for ply, name in record.bookmarks:
        bookmarks.setdefault(ply, []).append(f"&{one_line(name)}")
    lines = _header(record, titles) + _comment(comments[0]) + bookmarks.get(0, [])
    for ply, text in enumerate(_move_texts(record), 1):
        lines += [
            f"{offset + ply:4} {text}{'+' * (ply in forks)}",
            *_comment(comments[ply]),
            *_comment(scores[ply - 1]),
            *_comment(notes[ply - 1] if notes else ""),
            *bookmarks.get(ply, ()),
            *[f"# {NO_TARGET}"] * (not targets[ply - 1]),
        ]
    word, summary = _ending(record, titles)
    lines += [f"{last + 1:4} {word}", f"まで{last}手で{summary}"]
    for (first, _), *rest in variations:
        lines += ["", f"変化：{offset + first}手"]
        for ply, text in rest:
            head, *more = text.splitlines() or [""]
            lines += [f"{offset + ply:4} {head}" if ply else head, *(f"*{line}" for line in more)]
    return "\n".join([*lines, ""])
