"""A server's game summary: the players, the limits, and the position to start from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dlshogi_py.arena.online.clocks import TimeControl
from dlshogi_py.data.text.diagram import csa_setup
from dlshogi_py.data.text.moves import csa_notation, matching_moves
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES
from dlshogi_py.rules.notation import format_move, format_sfen
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.recipes import check_choice

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_UNITS = {"msec": 0.001, "sec": 1.0, "min": 60.0}
_TIMED_MOVE = re.compile(rf"([-+][0-9]{{4}}[A-Z]{{2}})(?:,T({_NUMBER}))?(?:,'.*)?")
_POSITION_LINE = re.compile(r"P[-+I1-9].*|[-+]")


@dataclass(frozen=True)
class Summary:
    game_id: str
    names: tuple[str, str]
    side: int  # ours
    max_moves: int  # 0 is no limit
    entering_king_rule: str
    controls: tuple[TimeControl, TimeControl]
    sfen: str
    moves: tuple[tuple[str, float], ...]  # made before the game starts, each with its time in units


def timed_move(line: str) -> tuple[str, float] | None:
    """A move in CSA's form, and its time in the game's units."""
    match = _TIMED_MOVE.fullmatch(line)
    return match and (match[1], float(match[2] or 0))


def usi_move(board: Board, text: str) -> str | None:
    """None if it is not legal."""
    notation = csa_notation(text)
    moves = matching_moves(game_of(board), notation, None) if notation else []
    return format_move(moves[0]) if moves else None


def _number(fields: Mapping[str, str], key: str) -> float:
    if not re.fullmatch(_NUMBER, text := fields.get(key) or "0"):
        raise UserError(f"{key} is {quoted(text)}, not a number")
    return float(text)


def _control(fields: Mapping[str, str]) -> TimeControl:
    text = fields.get("Time_Unit", "1sec")
    match = re.fullmatch(rf"({_NUMBER})? ?({'|'.join(_UNITS)})", text)
    if not match or not float(match[1] or 1):
        raise UserError(f"Time_Unit is {quoted(text)}, not a time such as 1sec")
    unit = float(match[1] or 1) * _UNITS[match[2]]
    keys = ("Total_Time", "Byoyomi", "Increment", "Delay", "Least_Time_Per_Move")
    total, byoyomi, increment, delay, least = (unit * _number(fields, key) for key in keys)
    if fields.get("Time_Roundup", "").upper() == "YES":
        least = max(least, unit)
    return TimeControl(unit, total, byoyomi, increment, delay, least)


def _position(lines: Sequence[str]) -> tuple[str, tuple[tuple[str, float], ...]]:
    setup, moves = list[tuple[int, str]](), list[tuple[str, float]]()
    for line in lines:
        if move := timed_move(line):
            moves.append(move)
        elif moves and re.fullmatch(f"T{_NUMBER}", line):
            moves[-1] = moves[-1][0], float(line[1:])
        elif not moves and _POSITION_LINE.fullmatch(line):
            setup.append((len(setup) + 1, line))
        elif not line.startswith(("V", "N+", "N-", "$")):
            raise UserError(f"{quoted(line)} is no part of a position")
    if not setup:
        raise UserError("it has no position")
    board = Board(format_sfen(csa_setup(setup, "+-".index(moves[0][0][0]) if moves else None)))
    sfen, played = board.sfen(), []
    for text, units in moves:
        if (usi := usi_move(board, text)) is None:
            raise UserError(f"the move {text} is illegal")
        board.push(usi)
        played.append((usi, units))
    return sfen, tuple(played)


def parse_summary(lines: Sequence[str]) -> Summary:
    """Those between `BEGIN Game_Summary` and `END Game_Summary`."""
    blocks, inside = {"": list[str]()}, ""
    for line in lines:
        if line.startswith("BEGIN ") and not inside:
            blocks[inside := line[6:].strip()] = []
        elif inside and line.split() == ["END", inside]:
            inside = ""
        else:
            blocks[inside].append(line)
    if inside:
        raise UserError(f"its block {quoted(inside)} has no end")

    def fields(*names: str) -> dict[str, str]:
        pairs = (line.partition(":") for name in names for line in blocks.get(name, ()))
        return {key.strip(): value.strip() for key, _, value in pairs}

    main = fields("")
    if main.get("Your_Turn") not in ("+", "-"):
        raise UserError("Your_Turn is not + or -")
    may_declare = main.get("Declaration", "").startswith("Jishogi")
    rule = main.get("Entering_King_Rule") or (DEFAULT_RULE if may_declare else "NoEnteringKing")
    check_choice("Entering_King_Rule", rule, ENTERING_KING_RULES)
    return Summary(
        main.get("Game_ID", ""),
        (main.get("Name+", ""), main.get("Name-", "")),
        "+-".index(main["Your_Turn"]),
        int(_number(main, "Max_Moves")),
        rule,
        (_control(fields("Time", "Time+")), _control(fields("Time", "Time-"))),
        *_position(blocks.get("Position", [])),
    )
