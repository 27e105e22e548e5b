# What the rules say of a new node, before the network is asked. The order is dlshogi's.
from dlshogi_py.engine.search.proof cimport (
    BY_ENTERING, BY_RECURRENCE, DRAW, UNPROVEN, Proof,
)
from dlshogi_py.rules.endings cimport (
    DRAWN, UNDECIDED, WON, Verdict, can_declare, completed_try, recurrence,
)
from dlshogi_py.rules.position cimport Position


cdef struct LeafRules:
    int last_move  # the game is drawn once the move with this number has been played
    int points[2]  # that each colour needs to declare
    bint try_rule
    int mate_depth


cdef inline Proof judge(Position* position, const LeafRules* rules) noexcept nogil:
    if position.move_number > rules.last_move:
        return DRAW
    if rules.try_rule and completed_try(position):
        return BY_ENTERING
    cdef Verdict verdict = recurrence(position)
    if verdict != UNDECIDED:
        return DRAW if verdict == DRAWN else BY_RECURRENCE + (verdict == WON)
    if can_declare(position, rules.points[position.side]):
        return BY_ENTERING + 1
    return UNPROVEN


cdef inline int mate_depth(Position* position, const LeafRules* rules) noexcept nogil:
    """A mate must come before the move limit."""
    return min(rules.mate_depth, rules.last_move - position.move_number)
