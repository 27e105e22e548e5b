# The position, its history, and making and unmaking moves.
from libc.stdint cimport uint8_t, uint64_t

from dlshogi_py.rules.bitboard cimport Bitboard, bit, tables
from dlshogi_py.rules.core cimport (
    BISHOP, GOLD, KING, KNIGHT, LANCE, PAWN, PROMOTED, PROMOTION, ROOK, SILVER, Hand, Move,
    color_of, dropped_type, hand_unit, is_drop, make_piece, origin_of, target_of, type_of,
    unpromoted,
)


cdef enum:
    # The bits of a State's `repetitive`.
    AFTER_A_THIRD_TIME = 1  # some position so far has stood three times
    THIRD_TIME = 2  # this one has


# One ply of history, with what undoing its move needs. The caller owns each State. They link
# backwards, so threads that search one game may share its earlier States.
cdef struct State:
    Bitboard checkers
    uint64_t board_key  # the pieces on the board and the side to move
    uint64_t hand_key
    Hand hand  # of the side to move
    State* previous
    Move move  # that led here
    uint8_t captured
    uint8_t repetitive  # testing for a fourth occurrence is slow, and is needless while it is 0


cdef struct Position:
    Bitboard by_color[2]
    # Pieces grouped by how they move: GOLD has the promoted small pieces too; a horse is in BISHOP
    # and KING, a dragon in ROOK and KING. Entry 0 is written but never read.
    Bitboard by_kind[9]
    Hand hands[2]
    State* state
    int side
    int move_number
    int kings[2]
    uint8_t board[81]


cdef struct Keys:
    uint64_t piece[32][81]
    uint64_t hand[2][8]  # added once for each piece held
    uint64_t side


cdef Keys keys

# Derives the rest from `board`, `hands` and `side`. Returns why the position is impossible, or
# NULL. No other function may be given a position that has not passed.
cdef const char* complete(Position* position, State* state) noexcept nogil


cdef inline uint64_t key_of(Position* position) noexcept nogil:
    return position.state.board_key ^ position.state.hand_key


cdef inline Bitboard occupancy(Position* position) noexcept nogil:
    return position.by_color[0] | position.by_color[1]


cdef inline bint in_check(Position* position) noexcept nogil:
    return not position.state.checkers.empty()


cdef inline Bitboard snipers(Position* position, int color, int square) noexcept nogil:
    """The sliders of `color` that would attack `square` on an empty board."""
    return position.by_color[color] & (
        tables.reach[ROOK][square] & position.by_kind[ROOK]
        | tables.reach[BISHOP][square] & position.by_kind[BISHOP]
        | tables.reach[make_piece(color ^ 1, LANCE)][square] & position.by_kind[LANCE]
    )


cdef inline Bitboard attackers(
    Position* position, int color, int square, Bitboard occupied
) noexcept nogil:
    cdef int other = make_piece(color ^ 1, 0)
    cdef Bitboard* kinds = position.by_kind
    cdef Bitboard found = position.by_color[color] & (
        tables.reach[other + PAWN][square] & kinds[PAWN]
        | tables.reach[other + KNIGHT][square] & kinds[KNIGHT]
        | tables.reach[other + SILVER][square] & (kinds[SILVER] | kinds[KING])
        | tables.reach[other + GOLD][square] & (kinds[GOLD] | kinds[KING])
    )
    cdef Bitboard sliders = snipers(position, color, square)
    cdef int slider
    while sliders:
        slider = sliders.pop()
        if (tables.between[square][slider] & occupied).empty():
            found |= bit(slider)
    return found


cdef inline Bitboard screens(
    Position* position, int color, int square, Bitboard occupied
) noexcept nogil:
    """The pieces of either side that alone shield `square` from a slider of `color`."""
    cdef Bitboard sliders = snipers(position, color, square)
    cdef Bitboard found = Bitboard(0, 0)
    cdef Bitboard shield
    while sliders:
        shield = tables.between[square][sliders.pop()] & occupied
        if not shield.several():
            found |= shield
    return found


cdef inline Bitboard blockers(Position* position, int color, Bitboard occupied) noexcept nogil:
    """What shields the king of `color`."""
    return screens(position, color ^ 1, position.kings[color], occupied)


cdef inline Bitboard near_enough(Position* position, int us, int enemy) noexcept nogil:
    """Pieces of either side that stand where such a piece of ours might check in one move."""
    cdef Bitboard found = position.by_kind[BISHOP] | position.by_kind[ROOK]
    cdef int kind
    for kind in range(PAWN, BISHOP):
        found |= position.by_kind[kind] & tables.may_check[make_piece(us, kind)][enemy]
    return found | position.by_kind[GOLD] & tables.may_check[make_piece(us, GOLD)][enemy]


cdef inline void toggle(Position* position, int piece, int square) noexcept nogil:
    cdef int piece_type = type_of(piece)
    cdef Bitboard mask = bit(square)
    position.by_color[color_of(piece)] ^= mask
    # Each constant is a table with a hex digit for each type, naming an entry of `by_kind`. A horse
    # or dragon is in two entries. For other pieces the second is 0, which nothing reads.
    position.by_kind[0x657777876543210ULL >> 4 * piece_type & 15] ^= mask
    position.by_kind[0x880000000000000ULL >> 4 * piece_type & 15] ^= mask


cdef inline uint64_t board_key_after(Position* position, Move move) noexcept nogil:
    cdef int target = target_of(move), piece
    cdef uint64_t key = position.state.board_key ^ keys.side
    if is_drop(move):
        return key ^ keys.piece[make_piece(position.side, dropped_type(move))][target]
    piece = position.board[origin_of(move)]
    key ^= keys.piece[piece][origin_of(move)]
    if position.board[target]:
        key ^= keys.piece[position.board[target]][target]
    return key ^ keys.piece[piece + (PROMOTED if move & PROMOTION else 0)][target]


cdef inline void do_move(Position* position, Move move, State* state) noexcept nogil:
    """Make a legal move. `state` must live until the move is undone."""
    cdef State* previous = position.state
    cdef int us = position.side
    cdef int target = target_of(move)
    cdef int captured = position.board[target]
    cdef int origin, piece
    cdef uint64_t board_key = previous.board_key ^ keys.side
    cdef uint64_t hand_key = previous.hand_key

    if is_drop(move):
        piece = make_piece(us, dropped_type(move))
        position.hands[us] -= hand_unit(dropped_type(move))
        hand_key -= keys.hand[us][dropped_type(move)]
    else:
        origin = origin_of(move)
        piece = position.board[origin]
        position.board[origin] = 0
        toggle(position, piece, origin)
        board_key ^= keys.piece[piece][origin]
        if captured:
            toggle(position, captured, target)
            board_key ^= keys.piece[captured][target]
            position.hands[us] += hand_unit(unpromoted(captured))
            hand_key += keys.hand[us][unpromoted(captured)]
        if move & PROMOTION:
            piece += PROMOTED
        elif type_of(piece) == KING:
            position.kings[us] = target
    position.board[target] = piece
    toggle(position, piece, target)

    position.side = us ^ 1
    position.move_number += 1
    position.state = state
    state.board_key = board_key ^ keys.piece[piece][target]
    state.hand_key = hand_key
    state.hand = position.hands[us ^ 1]
    state.previous = previous
    state.move = move
    state.captured = captured
    state.repetitive = previous.repetitive & AFTER_A_THIRD_TIME
    state.checkers = attackers(position, us, position.kings[us ^ 1], occupancy(position))


cdef inline void undo_move(Position* position) noexcept nogil:
    cdef State* state = position.state
    cdef Move move = state.move
    cdef int us = position.side ^ 1
    cdef int target = target_of(move)
    cdef int piece = position.board[target]

    toggle(position, piece, target)
    position.board[target] = state.captured
    if is_drop(move):
        position.hands[us] += hand_unit(dropped_type(move))
    else:
        if move & PROMOTION:
            piece -= PROMOTED
        elif type_of(piece) == KING:
            position.kings[us] = origin_of(move)
        position.board[origin_of(move)] = piece
        toggle(position, piece, origin_of(move))
        if state.captured:
            toggle(position, state.captured, target)
            position.hands[us] -= hand_unit(unpromoted(state.captured))
    position.side = us
    position.move_number -= 1
    position.state = state.previous
