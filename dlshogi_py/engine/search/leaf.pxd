# What the rules say of a new node, before the network is asked. The order is dlshogi's.
from dlshogi_py.engine.search.proof cimport (
    BY_ENTERING, BY_RECURRENCE, DRAW, UNPROVEN, Proof,
)
from dlshogi_py.rules.endings cimport (
    DRAWN, UNDECIDED, WON, Verdict, can_declare, completed_try, fourfold, recurrence_within,
)
from dlshogi_py.rules.position cimport Position


cdef struct LeafRules:
    int last_move  # the game is drawn once the move with this number has been played
    int points[2]  # that each colour needs to declare
    bint try_rule
    int mate_depth


cdef inline Proof judge(
    Position* position, const LeafRules* rules, int depth, int* cycle
) noexcept nogil:
    """`cycle` is set to its length, if the proof rests on a return to a position in the tree.

    Such a return ends the line, since both sides' other moves are searched at the first visit.
    That is not so for the root and the positions before it: the opponent may now choose a move
    that it passed over then. They end a line only where they end the game.
    """
    if position.move_number > rules.last_move:
        return DRAW
    if rules.try_rule and completed_try(position):
        return BY_ENTERING
    cdef Verdict verdict = fourfold(position) if position.state.repetitive else UNDECIDED
    cdef int plies = 0
    if verdict == UNDECIDED:
        verdict = recurrence_within(position, depth - 1, &plies)
        cycle[0] = plies if verdict != UNDECIDED else 0
    if verdict != UNDECIDED:
        return DRAW if verdict == DRAWN else BY_RECURRENCE + (verdict == WON)
    if can_declare(position, rules.points[position.side]):
        return BY_ENTERING + 1
    return UNPROVEN


cdef inline int mate_depth(Position* position, const LeafRules* rules) noexcept nogil:
    """A mate must come before the move limit."""
    return min(rules.mate_depth, rules.last_move - position.move_number)
