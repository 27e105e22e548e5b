"""Repetition, perpetual check and entering-king rules."""

from dlshogi_py.rules.bitboard cimport Bitboard, bit, has, promotion_zone
from dlshogi_py.rules.core cimport (
    BISHOP, BLACK, KING, MAX_MOVES, PAWN, ROOK, hand_count, hand_covers, target_of, unpromoted,
)
from dlshogi_py.rules.movegen cimport legal_moves
from dlshogi_py.rules.position cimport (
    AFTER_A_THIRD_TIME, THIRD_TIME, State, do_move, in_check, undo_move,
)

cdef enum:
    LOOK_BACK = 16
    SQUARE_5A = 36
    SQUARE_5I = 44


cdef inline int points_of(int piece_type) noexcept nogil:
    return 5 if piece_type == BISHOP or piece_type == ROOK else 1


cdef Camp camp_of(Position* position, int color) noexcept nogil:
    cdef int king = position.kings[color]
    cdef Bitboard inside = position.by_color[color] & promotion_zone(color) & ~bit(king)
    cdef Camp camp = Camp(has(promotion_zone(color), king), 0, 0)
    cdef int piece_type
    while inside:
        camp.pieces += 1
        camp.points += points_of(unpromoted(position.board[inside.pop()]))
    for piece_type in range(PAWN, KING):
        camp.points += points_of(piece_type) * hand_count(position.hands[color], piece_type)
    return camp


cdef bint can_declare(Position* position, int points) noexcept nogil:
    cdef int us = position.side
    if not has(promotion_zone(us), position.kings[us]) or in_check(position):
        return False
    cdef Camp camp = camp_of(position, us)
    return camp.pieces >= 10 and camp.points >= points


cdef bint completed_try(Position* position) noexcept nogil:
    cdef int mover = position.side ^ 1
    cdef int goal = SQUARE_5A if mover == BLACK else SQUARE_5I
    return position.kings[mover] == goal and target_of(position.state.move) == goal


cdef inline State* two_back(State* state) noexcept nogil:
    return state.previous.previous if state.previous != NULL else NULL


cdef inline bint same_position(State* a, State* b) noexcept nogil:
    return a.board_key == b.board_key and a.hand == b.hand


cdef Verdict judge_cycle(State* last, State* first) noexcept nogil:
    cdef bint they_checked = True
    cdef bint we_checked = True
    while last != first:
        they_checked &= not last.checkers.empty()
        we_checked &= not last.previous.checkers.empty()
        last = two_back(last)
    if they_checked:
        return WON
    return LOST if we_checked else DRAWN


cdef int occurrences(Position* position) noexcept nogil:
    cdef State* state = position.state
    cdef int count = 0
    while state != NULL:
        count += same_position(state, position.state)
        state = two_back(state)
    return count


cdef Verdict fourfold(Position* position) noexcept nogil:
    cdef State* state = position.state
    cdef int count = 0
    while state != NULL:
        count += same_position(state, position.state)
        if count == 4:
            return judge_cycle(position.state, state)
        state = two_back(state)
    return UNDECIDED


cdef void note_a_third_time(Position* position) noexcept nogil:
    if occurrences(position) >= 3:
        position.state.repetitive = AFTER_A_THIRD_TIME | THIRD_TIME


cdef bint loses_by_checks(Position* position, Move move) noexcept nogil:
    cdef Move[MAX_MOVES] replies
    cdef State state, after_reply
    cdef int i
    do_move(position, move, &state)
    cdef Verdict verdict = fourfold(position)
    cdef bint lost = verdict == WON
    if verdict == UNDECIDED and in_check(position):
        for i in range(legal_moves(position, replies)):
            do_move(position, replies[i], &after_reply)
            lost |= fourfold(position) == LOST
            undo_move(position)
    undo_move(position)
    return lost


cdef Verdict recurrence_within(Position* position, int look_back, int* plies) noexcept nogil:
    cdef State* now = position.state
    cdef State* state = two_back(now)
    cdef int back
    for back in range(4, look_back + 1, 2):
        if state != NULL:
            state = two_back(state)
        if state == NULL:
            break
        if state.board_key == now.board_key:
            plies[0] = back
            if state.hand == now.hand:
                return judge_cycle(now, state)
            if hand_covers(now.hand, state.hand):
                return WON
            if hand_covers(state.hand, now.hand):
                return LOST
    return UNDECIDED


cdef Verdict recurrence(Position* position) noexcept nogil:
    cdef int plies
    cdef Verdict verdict = recurrence_within(position, LOOK_BACK, &plies)
    return fourfold(position) if verdict == UNDECIDED and position.state.repetitive else verdict
