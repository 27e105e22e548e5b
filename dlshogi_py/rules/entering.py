"""The entering-king rules, under the names that FukauraOu gives them."""

from dlshogi_py.rules.notation import Setup
from dlshogi_py.util.errors import UserError, check_type, quoted

# Points that Black and White need to win by declaring; None where the rule has no declaration.
_POINTS = {
    "NoEnteringKing": None,
    "CSARule24": (31, 31),
    "CSARule24H": (31, 31),
    "CSARule27": (28, 27),
    "CSARule27H": (28, 27),
    "TryRule": None,
}
ENTERING_KING_RULES = tuple(_POINTS)
DEFAULT_RULE = "CSARule27"
_UNREACHABLE = 1000
_FULL_SET_POINTS = 54
_TYPE_POINTS = (0, 1, 1, 1, 1, 5, 5, 1)  # by unpromoted type; a king counts as type 0


def winning_points(rule: str, setup: Setup) -> tuple[int, int]:
    """The points that Black and White need. The H rules credit White with the handicap."""
    check_type("a rule", rule, str, "text")
    if rule not in _POINTS:
        raise UserError(f"unknown rule {quoted(rule)}; use one of {', '.join(_POINTS)}")
    black, white = _POINTS[rule] or (_UNREACHABLE, _UNREACHABLE)
    if rule.endswith("H"):
        board, hands, _, _ = setup
        present = sum(_TYPE_POINTS[piece & 7] for piece in board)
        present += sum(count * _TYPE_POINTS[1 + slot % 7] for slot, count in enumerate(hands))
        white -= _FULL_SET_POINTS - present
    return black, white
