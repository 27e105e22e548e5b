# Which moves the mate solver tries first. None of this changes what it can prove.
from libc.stdint cimport uint32_t, uint64_t

from dlshogi_py.rules.bitboard cimport Bitboard
from dlshogi_py.rules.core cimport (
    BISHOP, PAWN, PROMOTION, ROOK, Move, is_drop, origin_of, target_of, type_of,
)
from dlshogi_py.rules.position cimport Position, attackers, occupancy
from dlshogi_py.rules.proofs cimport Finding

cdef enum:
    UNIT = 2  # the proof and disproof number of a position of which nothing is known
    DEEP = 32  # plies
    LARGE = 200  # a number that transpositions or cycles have probably inflated


cdef inline void guess(
    Position* position, Move move, bint attacking, Finding* found
) noexcept nogil:
    """First numbers for the position after `move`, by who controls the square that it goes to."""
    cdef int us = position.side, target = target_of(move)
    found.proof = found.disproof = UNIT
    if not attacking and target == position.state.checkers.first():
        found.proof += UNIT
        return
    if not attacking and origin_of(move) == position.kings[us]:
        return
    cdef Bitboard occupied = occupancy(position)
    cdef int ours = attackers(position, us, target, occupied).count() + is_drop(move)
    cdef int theirs = attackers(position, us ^ 1, target, occupied).count()
    cdef bint helps_attacker = theirs >= ours
    if attacking:
        helps_attacker = ours > theirs or position.board[target] != 0
        found.proof += UNIT * (theirs >= 2)
    if helps_attacker:
        found.disproof += UNIT
    else:
        found.proof += UNIT


cdef inline bint may_wait(Position* position, Move move) noexcept nogil:
    """Whether it interposes a piece in hand, or declines a promotion that only adds moves."""
    if is_drop(move):
        return not position.state.checkers.empty()
    cdef int mover = type_of(position.board[origin_of(move)])
    return not move & PROMOTION and (mover == PAWN or mover == BISHOP or mover == ROOK)


cdef inline bint waits_for(Move move, Move earlier, int depth) noexcept nogil:
    """A move that may wait is seldom better than a like one, so that one is settled first."""
    if not is_drop(move):
        return earlier == move | PROMOTION
    # A long mate is found only if few lines stay open, so deep down all drops are taken in turn.
    return is_drop(earlier) and (depth >= DEEP or target_of(earlier) == target_of(move))


cdef inline uint32_t combined(uint64_t total, uint32_t greatest, int count) noexcept nogil:
    """The number for needing all of `count` children.

    Their sum guides best while it is small. But it counts each transposition many times, so past
    that it is the greatest plus a unit for each of the others (Ueda et al.'s weak proof numbers).
    """
    return total if total < LARGE else max(greatest + UNIT * (count - 1), <uint32_t>LARGE)
