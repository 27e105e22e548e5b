"""An exact, depth-limited mate search for the leaves of the tree."""

from dlshogi_py.rules.bitboard cimport Bitboard, bit, has, tables
from dlshogi_py.rules.core cimport (
    MAX_MOVES, NO_MOVE, SQUARES, Hand, dropped_type, hand_unit, is_drop, make_move, origin_of,
    target_of,
)
from dlshogi_py.rules.endings cimport occurrences
from dlshogi_py.rules.king_escapes cimport Escapes, any_move_may_mate, escapes_of, may_mate
from dlshogi_py.rules.movegen cimport checking_moves, is_checkmate, legal_moves
from dlshogi_py.rules.position cimport State, attackers, blockers, do_move, occupancy, undo_move


cdef inline bint ends_by_repetition(Position* position) noexcept nogil:
    return position.state.repetitive and occurrences(position) >= 4


cdef Move mate_in_one(Position* position) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef State state
    cdef Escapes escapes = escapes_of(position)
    cdef bint mates
    cdef int i
    if not any_move_may_mate(position, &escapes):
        return NO_MOVE
    for i in range(checking_moves(position, moves)):
        if may_mate(position, moves[i], &escapes):
            do_move(position, moves[i], &state)
            mates = is_checkmate(position)
            undo_move(position)
            if mates:
                return moves[i]
    return NO_MOVE


cdef inline Move capture_of_checker(Position* position) noexcept nogil:
    """One legal capture, if one is quick to find."""
    cdef int us = position.side, king = position.kings[us]
    cdef int origin, checker = position.state.checkers.first()
    cdef Bitboard occupied = occupancy(position)
    if position.state.checkers.several():
        return NO_MOVE
    cdef Bitboard takers = attackers(position, us, checker, occupied)
    if has(takers, king):
        if attackers(position, us ^ 1, checker, occupied ^ bit(king)).empty():
            return make_move(king, checker)
        takers ^= bit(king)
    if takers:
        takers &= ~blockers(position, us, occupied)
    while takers:
        origin = takers.pop()
        if has(tables.alive[position.board[origin]], checker):
            return make_move(origin, checker)
    return NO_MOVE


cdef inline bint loses(Position* position, Move reply, int depth, Flag* halted) noexcept nogil:
    cdef State state
    do_move(position, reply, &state)
    cdef bint lost = (
        not ends_by_repetition(position) and mating_move(position, depth, halted) != NO_MOVE
    )
    undo_move(position)
    return lost


cdef bint other_replies_lose(
    Position* position, Move capture, int depth, Flag* halted
) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef int i
    for i in range(legal_moves(position, moves)):
        if moves[i] != capture and not loses(position, moves[i], depth, halted):
            return False
    return True


cdef inline bint holds_against_any_drop(
    Position* position, Move capture, int depth, Flag* halted
) noexcept nogil:
    """Whether capturing the dropped checker avoids mate even if the attacker got that piece back.

    If so, the same capture also refutes a check by any other drop on that square.
    """
    cdef State state
    cdef Hand piece = hand_unit(dropped_type(position.state.move))
    do_move(position, capture, &state)
    position.hands[position.side] += piece
    position.hands[position.side ^ 1] -= piece
    cdef bint holds = mating_move(position, depth, halted) == NO_MOVE
    position.hands[position.side] -= piece
    position.hands[position.side ^ 1] += piece
    undo_move(position)
    return holds


cdef Move mating_move(Position* position, int depth, Flag* halted) noexcept nogil:
    if depth < 3:
        return mate_in_one(position)
    if halted != NULL and halted.load():
        return NO_MOVE
    cdef Move[MAX_MOVES] moves
    cdef Move move, capture
    cdef State state
    cdef bint mates
    cdef int i, target, origin = -1, count = checking_moves(position, moves)
    # Capturing the checker refutes most checks, so it is tried first. It then often refutes other
    # checks on that square too, which are skipped: the same piece's with or without promotion,
    # or every other drop. `answered` has those squares; `shared` has those with several drops.
    cdef Bitboard answered = Bitboard(0, 0), dropped = answered, shared = answered
    for i in range(count):
        if is_drop(moves[i]):
            shared |= dropped & bit(target_of(moves[i]))
            dropped |= bit(target_of(moves[i]))
    for i in range(count):
        move, target = moves[i], target_of(moves[i])
        if origin != min(origin_of(move), <int>SQUARES):
            origin, answered = min(origin_of(move), <int>SQUARES), Bitboard(0, 0)
        if has(answered, target):
            continue
        do_move(position, move, &state)
        capture = capture_of_checker(position)
        if state.repetitive:  # a repetition may tell those checks apart, so skip none
            mates = not ends_by_repetition(position) and other_replies_lose(
                position, NO_MOVE, depth - 2, halted
            )
        elif capture == NO_MOVE:
            mates = other_replies_lose(position, NO_MOVE, depth - 2, halted)
        elif is_drop(move) and has(shared, target) and holds_against_any_drop(
            position, capture, depth - 2, halted
        ):
            mates = False
            answered |= bit(target)
        elif loses(position, capture, depth - 2, halted):
            mates = other_replies_lose(position, capture, depth - 2, halted)
        else:
            mates = False
            if not is_drop(move) and target_of(capture) == target:
                answered |= bit(target)
        undo_move(position)
        if mates:
            return move
    return NO_MOVE


cdef Mate short_mate(Position* position, int depth, Flag* halted) noexcept nogil:
    # Deepest first: most positions have no mate, and then one search settles it.
    cdef Mate best = Mate(NO_MOVE, 0)
    cdef Move move
    depth -= 1 - (depth & 1)
    while depth > 0:
        move = mating_move(position, depth, halted)
        if move == NO_MOVE:
            break
        best = Mate(move, depth)
        depth -= 2
    return best
