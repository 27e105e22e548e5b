# Proof pieces and disproof pieces: the attacker's hand as far as a result depends on it.
#
# The two hands together are fixed by the board. So what the attacker lacks, the defender holds.
from dlshogi_py.rules.bitboard cimport tables
from dlshogi_py.rules.core cimport (
    KING, PAWN, Hand, Move, dropped_type, hand_count, hand_unit, is_drop, target_of, unpromoted,
)
from dlshogi_py.rules.position cimport Position


cdef inline Hand any_hand() noexcept nogil:
    """More of each type than there are."""
    return 0x3F3F3F3F3F3F3F00ULL


cdef inline Hand where_more(Hand a, Hand b) noexcept nogil:
    """A mask of the types of which `a` has at least as many as `b`."""
    cdef Hand guards = 0x8080808080808080ULL
    return ((((a | guards) - b) & guards) >> 7) * 255


cdef inline Hand hand_union(Hand a, Hand b) noexcept nogil:
    return b ^ (a ^ b) & where_more(a, b)


cdef inline Hand hand_intersection(Hand a, Hand b) noexcept nogil:
    return a ^ (a ^ b) & where_more(a, b)


cdef inline Hand hand_before(Position* position, Move move, Hand after) noexcept nogil:
    """The hand from which the attacker's `move` leads to `after`."""
    if is_drop(move):
        return after + hand_unit(dropped_type(move))
    cdef int taken = unpromoted(position.board[target_of(move)])
    return after - hand_unit(taken) if hand_count(after, taken) else after


cdef inline bint can_be_blocked(Position* position) noexcept nogil:
    cdef int king = position.kings[position.side]
    return not (
        position.state.checkers.several()
        or tables.between[king][position.state.checkers.first()].empty()
    )


cdef inline Hand withheld(Position* position) noexcept nogil:
    """The pieces that a proof needs the attacker to hold, only so that the defender has none.

    With one of them, the defender could block this check.
    """
    if not can_be_blocked(position):
        return 0
    return position.hands[position.side ^ 1] & where_more(0, position.hands[position.side])


cdef inline Hand with_no_new_type(Position* position) noexcept nogil:
    """The most that the attacker, who is to move, could hold and have no further check."""
    return any_hand() & ~where_more(0, position.hands[position.side])


cdef inline Hand leaving_one_to_drop(Position* position, Move reply) noexcept nogil:
    """The most that the attacker could hold, and leave the defender this `reply`."""
    if not is_drop(reply):
        return any_hand()
    cdef int dropped = dropped_type(reply)
    cdef int most = hand_count(position.hands[0] + position.hands[1], dropped) - 1
    return any_hand() & ~(255 * hand_unit(dropped)) | most * hand_unit(dropped)


cdef inline Hand all_pieces(Position* position) noexcept nogil:
    """Those on the board and in both hands, but for the kings."""
    cdef Hand pieces = position.hands[0] + position.hands[1]
    cdef int square
    for square in range(81):
        if PAWN <= unpromoted(position.board[square]) < KING:
            pieces += hand_unit(unpromoted(position.board[square]))
    return pieces
