"""A game as a USI line, a CSA record or a KIF record."""

import re
from collections.abc import Iterable, Sequence

import rsshogi.core
import rsshogi.record

from dlshogi_py.data.record import DRAW, Record, win_for
from dlshogi_py.data.text.csa import FIELDS
from dlshogi_py.rules.notation import START_SFEN, format_move

# CSA's word, and KIF's.
_DRAWN = {
    "repetition": ("SENNICHITE", "千日手"),
    "impasse": ("JISHOGI", "持将棋"),
    "move_limit": ("MAX_MOVES", "最大手数"),
    "unfinished": ("CHUDAN", "中断"),
    "other": ("HIKIWAKE", "引き分け"),
}
_LOST = {
    "checkmate": ("TSUMI", "詰み"),
    "time": ("TIME_UP", "切れ負け"),
    "foul": ("ILLEGAL_MOVE", "反則負け"),
    "perpetual_check": ("ILLEGAL_MOVE", "反則負け"),
    "other": ("TORYO", "投了"),
}


def usi_text(record: Record) -> str:
    start = "startpos" if record.sfen == START_SFEN else f"sfen {record.sfen}"
    moves = ["moves", *map(format_move, record.moves)] if record.length else []
    return " ".join(["position", start, *moves]) + "\n"


def _black_scores(record: Record) -> list[int]:
    return [-x if (record.start[2] + ply) % 2 else x for ply, x in enumerate(record.scores)]


def _words(record: Record) -> tuple[str, str] | None:
    """None if the side to move won in a way that neither format has a word for."""
    if record.result == DRAW:
        return _DRAWN.get(record.ending, _DRAWN["other"])
    side = (record.start[2] + record.length) % 2
    if record.result != win_for(side):
        return _LOST.get(record.ending, _LOST["other"])
    if record.ending in ("foul", "perpetual_check"):
        return f"{'-+'[side]}ILLEGAL_ACTION", "反則勝ち"
    return ("KACHI", "入玉勝ち") if record.ending == "declaration" else None


def _comments(record: Record) -> Sequence[str]:
    return record.comments or [""] * (record.length + 1)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _csa_comment(line: str) -> str:
    """Readers take `'* 30`, and any line that begins with `'**`, for an engine's score."""
    if line.startswith("*"):
        return f"'* {line}"
    return "'*" + re.sub(r"^ +(?=-?[0-9])", "", line)


def csa_lines(
    names: Sequence[str],
    fields: Sequence[str],
    sfen: str,
    moves: Iterable[tuple[str, Sequence[str]]],
) -> list[str]:
    """All but the ending. Each move is in USI, with the lines that follow it."""
    # A comma would begin a new statement.
    players = (f"N{s}{_one_line(n.replace(',', ' '))}" for s, n in zip("+-", names, strict=True))
    board = rsshogi.core.Board(sfen)
    lines = ["V2.2", *players, *fields, *board.to_csa().splitlines()]
    for usi, notes in moves:
        lines += [str(board.move32_from_move(rsshogi.core.Move.from_usi(usi)).to_csa()), *notes]
        board.apply_usi(usi)
    return lines


def csa_text(record: Record) -> str:
    sides = zip(("black", "white"), record.names, record.ratings, strict=True)
    rates = [f"'{side}_rate:{_one_line(name)}:{rate}" for side, name, rate in sides if rate]
    fields = [
        f"{key}:{x}" for key, name in FIELDS.items() for own, x in record.fields if own == name
    ]
    first, *comments = (list(map(_csa_comment, x.splitlines())) for x in _comments(record))
    times = [[f"T{int(x)}"] for x in record.seconds] or [[]] * record.length
    notes = [
        [*time, *[f"'** {score}"] * bool(score), *comment]
        for time, score, comment in zip(times, _black_scores(record), comments, strict=True)
    ]
    moves = zip(map(format_move, record.moves), notes, strict=True)
    lines = csa_lines(record.names, fields + rates + first, record.sfen, moves)
    if words := _words(record):
        return "\n".join([*lines, f"%{words[0]}", ""])
    black, white = ("win", "lose") if record.result == win_for(0) else ("lose", "win")
    return "\n".join([*lines, "%CHUDAN", f"'summary:other:+ {black}:- {white}", ""])


def kif_text(record: Record, notes: Sequence[str] | None = None) -> str:
    """`notes` follow each move's comment. By default they are the scores, as ShogiHome has them."""
    if notes is None:
        notes = [f"#評価値={score}" * bool(score) for score in _black_scores(record)]
    (first, *comments), times = _comments(record), record.seconds or [0] * record.length
    entries = [
        rsshogi.record.MoveEntry(
            format_move(move),
            time_ms=1000 * int(time),
            comment=f"{comment}\n{note}".strip() or None,
        )
        for move, time, comment, note in zip(record.moves, times, comments, notes, strict=True)
    ]
    black, white = (_one_line(name) or None for name in record.names)
    players = rsshogi.record.RecordMetadata(black_player=black, white_player=white)
    sfen = f"{record.sfen.rpartition(' ')[0]} 1"
    game = rsshogi.record.Record.from_main_line(sfen, entries, None, players, first or None)
    lines = [f"{name}\uff1a{value}" for name, value in record.fields]
    lines += game.to_kif().rstrip().splitlines()
    words = _words(record)
    word = words[1] if words else "中断"
    summary = word if record.result == DRAW else f"{('先手', '後手')[record.result - 1]}の勝ち"
    ending = [f"{record.length + 1:4} {word}", f"まで{record.length}手で{summary}", ""]
    return "\n".join([*lines, *ending])
