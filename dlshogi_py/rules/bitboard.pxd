# Sets of squares and the attacks of each piece.
from libc.stdint cimport uint64_t
from libcpp cimport bool

from dlshogi_py.rules.core cimport BISHOP, DRAGON, HORSE, KING, LANCE, ROOK, type_of


cdef extern from "bits.h" nogil:
    cdef cppclass Bitboard:
        Bitboard()
        Bitboard(uint64_t, uint64_t)
        bool operator bool() const
        Bitboard operator&(Bitboard) const
        Bitboard operator|(Bitboard) const
        Bitboard operator^(Bitboard) const
        Bitboard operator~() const
        Bitboard operator-(Bitboard) const
        Bitboard operator<<(int) const
        Bitboard operator>>(int) const
        bint empty() const
        bint several() const
        int count() const
        int first() const
        int last_or_zero() const
        int pop()


cdef struct Line:
    Bitboard below  # the squares of a file, rank or diagonal numbered below a given square
    Bitboard above


cdef struct Tables:
    Bitboard square[82]
    Bitboard reach[32][82]  # [piece][square]: attacks on an empty board
    Line lines[82][4]  # file, rank and the two diagonals through a square
    Bitboard between[82][81]  # strictly between two aligned squares
    Bitboard ray[82][81]  # from the first square, through the second, to the edge
    Bitboard far_ranks[2][4]  # [colour][n]: the n ranks furthest from that colour
    Bitboard alive[32]  # [piece]: where it still has a move
    Bitboard may_check[32][82]  # [piece][king]: where one move, promoting or not, could check


cdef Tables tables


cdef inline Bitboard bit(int square) noexcept nogil:
    return tables.square[square]


cdef inline bint has(Bitboard squares, int square) noexcept nogil:
    return not (squares & tables.square[square]).empty()


cdef inline Bitboard promotion_zone(int color) noexcept nogil:
    return tables.far_ranks[color][3]


cdef inline Bitboard line_attacks(int square, int line, Bitboard occupied) noexcept nogil:
    # Subtracting the nearest blocker below from the blockers above flips every bit between the
    # two. This needs no large table and no instruction that only some CPUs have.
    cdef Line* masks = &tables.lines[square][line]
    cdef Bitboard above = masks.above & occupied
    cdef Bitboard nearest = bit((masks.below & occupied).last_or_zero())
    return (masks.below | masks.above) & (above ^ (above - nearest))


cdef inline Bitboard bishop_attacks(int square, Bitboard occupied) noexcept nogil:
    return line_attacks(square, 2, occupied) | line_attacks(square, 3, occupied)


cdef inline Bitboard rook_attacks(int square, Bitboard occupied) noexcept nogil:
    return line_attacks(square, 0, occupied) | line_attacks(square, 1, occupied)


cdef inline Bitboard attacks(int piece, int square, Bitboard occupied) noexcept nogil:
    cdef int piece_type = type_of(piece)
    if not (1 << piece_type) & (1 << LANCE | 1 << BISHOP | 1 << ROOK | 1 << HORSE | 1 << DRAGON):
        return tables.reach[piece][square]
    if piece_type == LANCE:
        return line_attacks(square, 0, occupied) & tables.reach[piece][square]
    if piece_type == BISHOP:
        return bishop_attacks(square, occupied)
    if piece_type == ROOK:
        return rook_attacks(square, occupied)
    if piece_type == HORSE:
        return bishop_attacks(square, occupied) | tables.reach[KING][square]
    return rook_attacks(square, occupied) | tables.reach[KING][square]
