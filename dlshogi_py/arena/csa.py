"""A finished game as a CSA record, with times and scores as floodgate writes them."""

from collections.abc import Sequence

from dlshogi_py.arena.referee import Referee
from dlshogi_py.data.text.writing import csa_lines

_ENDINGS = {
    "checkmate": "TSUMI",
    "no_legal_move": "TSUMI",
    "repetition": "SENNICHITE",
    "move_limit": "JISHOGI",  # version 2.2 has no word of its own for it
    "false_declaration": "ILLEGAL_MOVE",
    "illegal_move": "ILLEGAL_MOVE",
    "time": "TIME_UP",
    "hang": "TIME_UP",
}


def _ending(referee: Referee) -> str:
    result = referee.result
    assert result is not None
    if result.winner is None:
        return _ENDINGS.get(result.reason, "JISHOGI")
    if result.reason == "declaration":
        return "KACHI"
    if result.winner == referee.side or result.reason in ("perpetual_check", "crash", "flood"):
        # Every other word says that the side to move lost.
        return f"{'-+'[result.winner]}ILLEGAL_ACTION"
    return _ENDINGS.get(result.reason, "TORYO")


def csa_record(
    referee: Referee, names: Sequence[str], event: str, comments: Sequence[str]
) -> bytes:
    start = referee.board.copy()
    moves = start.moves
    for _ in moves:
        start.pop()
    notes = [["T0"]] * (len(moves) - len(referee.plies)) + [
        [f"T{int(ply.seconds)}", *([] if ply.score is None else [f"'** {ply.score}"])]
        for ply in referee.plies
    ]
    fields = [f"$EVENT:{event}", *(f"'{comment}" for comment in comments)]
    lines = csa_lines(names, fields, start.sfen(), zip(moves, notes, strict=True))
    return "\n".join([*lines, f"%{_ending(referee)}", ""]).encode("cp932", "replace")
