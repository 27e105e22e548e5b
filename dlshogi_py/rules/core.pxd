# Colours, pieces, squares, moves and hands. The numbering is dlshogi's.
from libc.stdint cimport uint16_t, uint64_t

cdef enum:
    BLACK = 0
    WHITE = 1

    # A piece is its type plus 16 for White; 0 is an empty square.
    PAWN = 1
    LANCE = 2
    KNIGHT = 3
    SILVER = 4
    BISHOP = 5
    ROOK = 6
    GOLD = 7
    KING = 8
    PROMOTED = 8  # added to a type from PAWN to ROOK
    HORSE = 13
    DRAGON = 14

    # A square is 9 * (file - 1) + rank, with ranks a to i as 0 to 8.
    SQUARES = 81
    NO_SQUARE = 81  # where a missing king stands; attack tables have an empty row for it

    NO_MOVE = 0
    PROMOTION = 0x4000
    # Real play has at most 593 moves. This is enough for any position that an SFEN can give.
    MAX_MOVES = 1024

# Bits 0-6: destination. Bits 7-13: origin, or 80 + type for a drop. Bit 14: promotion.
ctypedef uint16_t Move
# Byte `type` holds the count of that type.
ctypedef uint64_t Hand


cdef inline int make_piece(int color, int piece_type) noexcept nogil:
    return color << 4 | piece_type


cdef inline int type_of(int piece) noexcept nogil:
    return piece & 15


cdef inline int color_of(int piece) noexcept nogil:
    return piece >> 4


cdef inline int unpromoted(int piece) noexcept nogil:
    """The type that a piece other than a king has in the hand."""
    return piece & 7


cdef inline Move make_move(int origin, int target) noexcept nogil:
    return <Move>(origin << 7 | target)


cdef inline Move make_drop(int piece_type, int target) noexcept nogil:
    return make_move(80 + piece_type, target)


cdef inline int target_of(Move move) noexcept nogil:
    return move & 127


cdef inline int origin_of(Move move) noexcept nogil:
    return move >> 7 & 127


cdef inline bint is_drop(Move move) noexcept nogil:
    return origin_of(move) >= SQUARES


cdef inline int dropped_type(Move move) noexcept nogil:
    return origin_of(move) - 80


cdef inline Hand hand_unit(int piece_type) noexcept nogil:
    return <Hand>1 << 8 * piece_type


cdef inline int hand_count(Hand hand, int piece_type) noexcept nogil:
    return hand >> 8 * piece_type & 255


cdef inline bint hand_covers(Hand hand, Hand other) noexcept nogil:
    """Whether `hand` has at least as many of every type as `other`."""
    # All the counts are subtracted at once. A byte keeps its top bit unless its count goes below 0.
    cdef Hand guards = 0x8080808080808080ULL
    return ((hand | guards) - other) & guards == guards


cdef inline int hand_order(int index) noexcept nogil:
    """The type at `index` of P L N S G B R, the order of hands in dlshogi's formats."""
    return 0x6574321 >> 4 * index & 15


cdef inline int full_set(int piece_type) noexcept nogil:
    """How many pieces of an unpromoted type a shogi set has."""
    if piece_type == PAWN:
        return 18
    return 2 if piece_type == BISHOP or piece_type == ROOK else 4


cdef inline int mirror_square(int square) noexcept nogil:
    return 72 - square + 2 * (square % 9)


cdef inline Move mirror_move(Move move) noexcept nogil:
    cdef int origin = origin_of(move) if is_drop(move) else mirror_square(origin_of(move))
    return make_move(origin, mirror_square(target_of(move))) | move & PROMOTION
