# What is known for certain about a node, in one byte, for the side to move there.
#
# A win or loss is one of the BY_ constants plus the plies to the end. An odd sum is a win, and an
# even one a loss. The surest kind has the least constant, so the winner prefers the least proof
# (a quick mate) and the loser the greatest.
from libc.stdint cimport uint8_t

ctypedef uint8_t Proof

cdef enum:
    UNPROVEN = 0
    DRAW = 1
    BY_MATE = 2
    BY_ENTERING = 122  # a declaration, or a try
    BY_RECURRENCE = 222  # perpetual check, or a worse hand on the same board: a judgement only


cdef inline bint wins(Proof proof) noexcept nogil:
    return proof > DRAW and proof & 1


cdef inline bint loses(Proof proof) noexcept nogil:
    return proof > DRAW and not proof & 1


cdef inline Proof one_ply_before(Proof proof) noexcept nogil:
    return proof + 1 if proof < 255 else 254
