"""An exact, depth-limited mate search for the leaves of the tree."""

from dlshogi_py.rules.bitboard cimport Bitboard, bit, has, tables
from dlshogi_py.rules.core cimport (
    KING, MAX_MOVES, NO_MOVE, PROMOTED, PROMOTION, dropped_type, is_drop, make_piece, origin_of,
    target_of,
)
from dlshogi_py.rules.endings cimport occurrences
from dlshogi_py.rules.movegen cimport checking_moves, is_checkmate, legal_moves
from dlshogi_py.rules.position cimport State, attackers, do_move, occupancy, snipers, undo_move


cdef inline bint ends_by_repetition(Position* position) noexcept nogil:
    return position.state.repetitive and occurrences(position) >= 4


# The squares round the enemy king, each looked at only once a move depends on it.
cdef struct Flights:
    Bitboard unknown
    Bitboard open  # that we do not attack


cdef inline bint may_mate(Position* position, Move move, Flights* flights) noexcept nogil:
    """False if the check leaves the king a square to go to. It makes no move, and may miss one."""
    cdef int us = position.side, target = target_of(move), origin = origin_of(move)
    cdef int piece, square
    if is_drop(move):
        piece = make_piece(us, dropped_type(move))
    else:
        piece = position.board[origin] + (PROMOTED if move & PROMOTION else 0)
    cdef Bitboard beyond = ~tables.reach[piece][target]
    cdef Bitboard left = flights.open & beyond
    cdef Bitboard doubtful = flights.unknown & beyond
    cdef Bitboard occupied = occupancy(position) ^ bit(position.kings[us ^ 1])
    while left.empty() and doubtful:
        square = doubtful.pop()
        flights.unknown ^= bit(square)
        if attackers(position, us, square, occupied).empty():
            left = bit(square)
            flights.open |= left
    if left.empty():
        return True
    if is_drop(move):
        return False
    # The piece may uncover a slider's attack on that square.
    square = left.first()
    return not (snipers(position, us, square) & tables.ray[square][origin] & ~bit(origin)).empty()


cdef Move mate_in_one(Position* position) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef State state
    cdef Flights flights
    cdef bint mates
    cdef int i, them = position.side ^ 1
    flights.unknown = tables.reach[KING][position.kings[them]] & ~position.by_color[them]
    flights.open = Bitboard(0, 0)
    for i in range(checking_moves(position, moves)):
        if may_mate(position, moves[i], &flights):
            do_move(position, moves[i], &state)
            mates = is_checkmate(position)
            undo_move(position)
            if mates:
                return moves[i]
    return NO_MOVE


cdef inline bint loses(Position* position, Move reply, int depth) noexcept nogil:
    cdef State state
    do_move(position, reply, &state)
    cdef bint lost = not ends_by_repetition(position) and mating_move(position, depth) != NO_MOVE
    undo_move(position)
    return lost


cdef bint every_reply_loses(Position* position, int depth) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef int i, count
    if ends_by_repetition(position):
        return False
    count = legal_moves(position, moves)
    # Taking the checker first: it mostly holds, and leaves the fewest checks to look at.
    for i in range(count - 1, 0, -1):
        if has(position.state.checkers, target_of(moves[i])):
            moves[0], moves[i] = moves[i], moves[0]
            break
    for i in range(count):
        if not loses(position, moves[i], depth - 1):
            return False
    return True


cdef Move mating_move(Position* position, int depth) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef State state
    cdef bint mates
    cdef int i
    if depth < 3:
        return mate_in_one(position)
    for i in range(checking_moves(position, moves)):
        do_move(position, moves[i], &state)
        mates = every_reply_loses(position, depth - 1)
        undo_move(position)
        if mates:
            return moves[i]
    return NO_MOVE


cdef Mate short_mate(Position* position, int depth) noexcept nogil:
    # Deepest first: most positions have no mate, and then one search settles it.
    cdef Mate best = Mate(NO_MOVE, 0)
    cdef Move move
    depth -= 1 - (depth & 1)
    while depth > 0:
        move = mating_move(position, depth)
        if move == NO_MOVE:
            break
        best = Mate(move, depth)
        depth -= 2
    return best
