"""The words with which programs and sites end a game, and whom each makes the winner."""

import re
from typing import NamedTuple

# A winner as records give it. Black and White are 0 and 1.
NOBODY, SIDE_TO_MOVE, LAST_MOVER = 2, 3, 4
SIDES = {"先手": 0, "下手": 0, "後手": 1, "上手": 1}
SIDE = f"({'|'.join(SIDES)})"


class Ending(NamedTuple):
    name: str  # one of record.ENDINGS, or false_declaration, which the replay judges
    winner: int


UNFINISHED = Ending("unfinished", NOBODY)


def _table(*rows: tuple[str, str, int]) -> dict[str, Ending]:
    return {word: Ending(name, winner) for words, name, winner in rows for word in words.split()}


# JKF has the same words.
CSA_ENDINGS = _table(
    ("TORYO TYORYO", "resignation", LAST_MOVER),  # the second is MyShogi's, in JKF
    ("TSUMI", "checkmate", LAST_MOVER),
    ("KACHI", "declaration", SIDE_TO_MOVE),
    ("SENNICHITE", "repetition", NOBODY),
    ("OUTE_SENNICHITE", "perpetual_check", SIDE_TO_MOVE),
    ("JISHOGI", "impasse", NOBODY),
    ("HIKIWAKE", "other", NOBODY),
    ("MAX_MOVES", "move_limit", NOBODY),
    ("TIME_UP", "time", LAST_MOVER),
    ("ILLEGAL_MOVE", "foul", LAST_MOVER),
    ("+ILLEGAL_ACTION", "foul", 1),
    ("-ILLEGAL_ACTION", "foul", 0),
    ("CHUDAN MATTA FUZUMI ERROR", "unfinished", NOBODY),
)
# shogi-server's `'summary:` comment, which names the winner itself.
SERVER_ENDINGS = {
    "toryo": "resignation",
    "kachi": "declaration",
    "illegal kachi": "false_declaration",
    "sennichite": "repetition",
    "oute_sennichite": "perpetual_check",
    "max_moves": "move_limit",
    "time up": "time",
    **dict.fromkeys(("illegal move", "uchifuzume", "oute_kaihimore"), "foul"),
}
# The KIF standard's, and those of 81Dojo, MyShogi, Shogi Quest and Shogi Wars.
_KIF_ENDINGS = _table(
    ("投了 Resign", "resignation", LAST_MOVER),
    ("詰", "checkmate", LAST_MOVER),
    ("千日手 Repetition", "repetition", NOBODY),
    ("連続王手 王手連続千日手 王手千日手 Perpetual", "perpetual_check", SIDE_TO_MOVE),
    ("連続王手千日手反則負け", "perpetual_check", LAST_MOVER),
    ("持将棋", "impasse", NOBODY),
    ("最大手数", "move_limit", NOBODY),
    ("入玉 宣言 勝ち宣言 27点宣言 27-point", "declaration", SIDE_TO_MOVE),
    ("反則勝 反則手 Illegal", "foul", SIDE_TO_MOVE),  # the move before it was the foul
    ("反則 不正着手", "foul", LAST_MOVER),
    ("切れ負け 時間切れ Time-up", "time", LAST_MOVER),
    ("不戦勝", "other", SIDE_TO_MOVE),
    ("不戦敗 接続切れ Disconnection トライ", "other", LAST_MOVER),
    ("引き分け 引分", "other", NOBODY),
    ("中断 切断 封じ手 指し掛け 待った エラー 不詰", "unfinished", NOBODY),
)
_KIF_WORD = re.compile("|".join(sorted(_KIF_ENDINGS, key=len, reverse=True)))


def kif_ending(text: str, *, anywhere: bool = False) -> Ending | None:
    """The ending whose word begins `text`."""
    word = _KIF_WORD.search(text) if anywhere else _KIF_WORD.match(text)
    return _KIF_ENDINGS[word[0]] if word else None
