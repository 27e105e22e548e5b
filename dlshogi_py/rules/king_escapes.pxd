# Quick ways to rule out a mate in one. Each looks for an escape: a square beside the enemy king
# that we do not attack, and that the move would not attack even on an empty board.
from dlshogi_py.rules.bitboard cimport Bitboard, bit, has, tables
from dlshogi_py.rules.core cimport (
    GOLD, KING, LANCE, PROMOTED, PROMOTION, Move, dropped_type, hand_count, is_drop, make_piece,
    origin_of, target_of, type_of,
)
from dlshogi_py.rules.position cimport Position, attackers, near_enough, occupancy, screens


# The squares beside the king. Testing one for attackers is slow, so it is put off until needed.
cdef struct Escapes:
    Bitboard unknown  # not tested yet
    Bitboard open  # tested, and not attacked
    Bitboard occupied  # without the king, which would not shield the squares behind it


cdef inline Escapes escapes_of(Position* position) noexcept nogil:
    cdef int king = position.kings[position.side ^ 1]
    cdef Escapes escapes
    escapes.unknown = tables.reach[KING][king] & ~position.by_color[position.side ^ 1]
    escapes.open = Bitboard(0, 0)
    escapes.occupied = occupancy(position) ^ bit(king)
    return escapes


cdef inline bint is_open(Position* position, Escapes* escapes, int square) noexcept nogil:
    escapes.unknown ^= bit(square)
    if attackers(position, position.side, square, escapes.occupied):
        return False
    escapes.open |= bit(square)
    return True


cdef inline Bitboard covering(int piece, int king, int first, int last) noexcept nogil:
    """The squares from which `piece` would attack the king and both escapes."""
    cdef Bitboard* reach = tables.reach[piece ^ 16]
    return reach[king] & reach[first] & reach[last]


cdef inline bint any_move_may_mate(Position* position, Escapes* escapes) noexcept nogil:
    """False if no piece could check and also cover two escapes. No move is generated.

    It takes the lowest- and highest-numbered escapes, which are the hardest to cover together.
    """
    cdef int us = position.side, king = position.kings[us ^ 1]
    cdef int first = king, last = king, square, piece
    while first == king and escapes.unknown:
        square = escapes.unknown.first()
        first = square if is_open(position, escapes, square) else king
    if first == king:
        return True
    while last == king and escapes.unknown:
        square = escapes.unknown.last_or_zero()
        last = square if is_open(position, escapes, square) else king

    cdef Bitboard places = Bitboard(0, 0)
    for piece in range(LANCE, KING):  # a pawn may not be dropped to mate
        if hand_count(position.hands[us], piece):
            places |= covering(make_piece(us, piece), king, first, last)
    if places & ~escapes.occupied:
        return True

    cdef Bitboard ours = position.by_color[us]
    cdef Bitboard of_king = screens(position, us, king, escapes.occupied)
    cdef Bitboard of_first = screens(position, us, first, escapes.occupied)
    cdef Bitboard of_last = screens(position, us, last, escapes.occupied)
    if of_king & ours:
        return True
    cdef Bitboard movers = ours & near_enough(position, us, king)
    cdef int one, other
    while movers:
        square = movers.pop()
        piece = position.board[square]
        one = king if has(of_first, square) else first
        other = king if has(of_last, square) else last
        places = covering(piece, king, one, other)
        if type_of(piece) < GOLD:
            places |= covering(piece + PROMOTED, king, one, other)
        if places & tables.reach[piece][square] & ~ours:
            return True
    return False


cdef inline bint may_mate(Position* position, Move move, Escapes* escapes) noexcept nogil:
    cdef int origin = origin_of(move)
    cdef int piece
    if is_drop(move):
        piece = make_piece(position.side, dropped_type(move))
    else:
        piece = position.board[origin] + (PROMOTED if move & PROMOTION else 0)
    cdef Bitboard beyond = ~tables.reach[piece][target_of(move)]
    while (escapes.open & beyond).empty():
        if (escapes.unknown & beyond).empty():
            return True
        is_open(position, escapes, (escapes.unknown & beyond).first())
    if is_drop(move):
        return False
    cdef int escape = (escapes.open & beyond).first()
    return has(screens(position, position.side, escape, escapes.occupied), origin)
