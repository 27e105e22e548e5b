"""Generates legal moves directly: pins and checks narrow the targets, and nothing is tried."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from dlshogi_py.rules.bitboard cimport (
    Bitboard, attacks, bishop_attacks, bit, has, promotion_zone, rook_attacks, tables,
)
from dlshogi_py.rules.core cimport (
    BISHOP, BLACK, GOLD, KING, KNIGHT, LANCE, MAX_MOVES, NO_SQUARE, PAWN, PROMOTED, PROMOTION,
    ROOK, SILVER, Hand, hand_count, make_drop, make_move, make_piece, type_of,
)
from dlshogi_py.rules.position cimport (
    State, attackers, blockers, do_move, in_check, near_enough, occupancy, undo_move,
)


cdef inline Move* add_each(Move* out, Move base, Bitboard targets) noexcept nogil:
    while targets:
        out[0] = base | targets.pop()
        out += 1
    return out


cdef inline Bitboard promoting(int us, int origin, Bitboard targets) noexcept nogil:
    return targets if has(promotion_zone(us), origin) else targets & promotion_zone(us)


cdef inline Move* add_piece_moves(
    Move* out, int us, int piece, int origin, Bitboard targets, bint every
) noexcept nogil:
    cdef int piece_type = type_of(piece)
    cdef Bitboard promotions
    if piece_type < GOLD:
        promotions = promoting(us, origin, targets)
        out = add_each(out, make_move(origin, 0) | PROMOTION, promotions)
        targets &= tables.alive[piece]
        if not every:
            if piece_type == LANCE:
                targets &= ~tables.far_ranks[us][2]
            elif piece_type == PAWN or piece_type == BISHOP or piece_type == ROOK:
                targets &= ~promotions
    return add_each(out, make_move(origin, 0), targets)


cdef inline Move* add_pawn_moves(
    Move* out, int us, Bitboard pawns, Bitboard allowed, bint every
) noexcept nogil:
    cdef int back = 1 if us == BLACK else -1
    cdef Bitboard targets = ((pawns >> 1) if us == BLACK else (pawns << 1)) & allowed
    cdef Bitboard promotions = targets & promotion_zone(us)
    cdef int target
    targets &= ~tables.far_ranks[us][1 if every else 3]
    while promotions:
        target = promotions.pop()
        out[0] = make_move(target + back, target) | PROMOTION
        out += 1
    while targets:
        target = targets.pop()
        out[0] = make_move(target + back, target)
        out += 1
    return out


cdef inline Bitboard king_targets(
    Position* position, int us, Bitboard occupied, bint first_only
) noexcept nogil:
    cdef int king = position.kings[us]
    cdef Bitboard targets = tables.reach[KING][king] & ~position.by_color[us]
    cdef Bitboard safe = Bitboard(0, 0)
    cdef int target
    occupied ^= bit(king)  # a slider's attack goes on through the square that the king leaves
    while targets:
        target = targets.pop()
        if attackers(position, us ^ 1, target, occupied).empty():
            safe |= bit(target)
            if first_only:
                break
    return safe


cdef bint pawn_drop_mates(Position* position, int target) noexcept nogil:
    """Whether a pawn dropped on `target`, in front of the enemy king, would leave no reply."""
    cdef int them = position.side ^ 1
    cdef int king = position.kings[them]
    cdef Bitboard occupied = occupancy(position) | bit(target)
    cdef Bitboard takers = attackers(position, them, target, occupied) & ~bit(king)
    # The pawn stands next to the king, so no piece pinned after the drop can take it.
    if takers & ~blockers(position, them, occupied):
        return False
    return king_targets(position, them, occupied, True).empty()


cdef inline Bitboard pawn_drop_targets(Position* position, Bitboard targets) noexcept nogil:
    cdef int us = position.side
    cdef Bitboard pawns = position.by_kind[PAWN] & position.by_color[us]
    cdef Bitboard tops = tables.far_ranks[1][1]
    # `tops` has the highest bit of each file. Subtracting a pawn clears that bit of its file, so
    # `free` marks the files with no pawn of ours. The next line spreads each mark over its file.
    cdef Bitboard free = (tops - pawns) & tops
    targets &= (free | (free - (free >> 8))) & tables.alive[make_piece(us, PAWN)]
    cdef Bitboard check = targets & tables.reach[make_piece(us ^ 1, PAWN)][position.kings[us ^ 1]]
    if not check.empty() and pawn_drop_mates(position, check.first()):
        targets ^= check
    return targets


cdef inline Move* add_drop_sets(
    Move* out, Move* drops, int count, Bitboard targets
) noexcept nogil:
    # For each square, write all eight entries of `drops` as two 64-bit words, but advance by only
    # `count`. The rest are overwritten next, or lie past the end, where MAX_MOVES leaves room.
    cdef uint64_t[2] words
    cdef uint64_t[2] placed
    cdef uint64_t target
    if count == 0:
        return out
    memcpy(words, drops, 16)
    while targets:
        target = targets.pop() * 0x0001000100010001ULL
        placed[0] = words[0] + target
        placed[1] = words[1] + target
        memcpy(out, placed, 16)
        out += count
    return out


cdef Move* add_drops(Position* position, Move* out, Bitboard targets) noexcept nogil:
    cdef int us = position.side
    cdef Hand hand = position.hands[us]
    cdef Bitboard* far = tables.far_ranks[us]
    cdef Move[8] drops = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef int count = 0
    cdef int piece_type
    if hand_count(hand, PAWN):
        out = add_each(out, make_drop(PAWN, 0), pawn_drop_targets(position, targets))
    for piece_type in range(SILVER, KING):
        drops[count] = make_drop(piece_type, 0)
        count += hand_count(hand, piece_type) != 0
    out = add_drop_sets(out, drops, count, targets & far[1])
    drops[count] = make_drop(LANCE, 0)
    count += hand_count(hand, LANCE) != 0
    out = add_drop_sets(out, drops, count, targets & (far[2] ^ far[1]))
    drops[count] = make_drop(KNIGHT, 0)
    count += hand_count(hand, KNIGHT) != 0
    return add_drop_sets(out, drops, count, targets & ~far[2])


cdef inline Move* add_replies(Position* position, Move* out, bint every) noexcept nogil:
    """The answers to a single check that do not move the king: captures, then blocks."""
    cdef int us = position.side
    cdef int king = position.kings[us]
    cdef int checker = position.state.checkers.first()
    cdef int target = checker
    cdef Bitboard occupied = occupancy(position)
    cdef Bitboard free = ~(blockers(position, us, occupied) | bit(king))
    cdef Bitboard gaps = tables.between[king][checker]
    cdef Bitboard movers
    cdef int origin
    while True:
        movers = attackers(position, us, target, occupied) & free
        while movers:
            origin = movers.pop()
            out = add_piece_moves(out, us, position.board[origin], origin, bit(target), every)
        if gaps.empty():
            break
        target = gaps.pop()
    gaps = tables.between[king][checker]
    if position.hands[us] and not gaps.empty():
        out = add_drops(position, out, gaps)
    return out


cdef inline int generate(Position* position, Move* moves, bint every) noexcept nogil:
    cdef int us = position.side
    cdef int king = position.kings[us]
    cdef Bitboard occupied = occupancy(position)
    cdef Move* out = add_each(
        moves, make_move(king, 0), king_targets(position, us, occupied, False)
    )
    if in_check(position):
        if not position.state.checkers.several():
            out = add_replies(position, out, every)
        return out - moves

    cdef Bitboard ours = position.by_color[us]
    cdef Bitboard pinned = blockers(position, us, occupied)
    cdef Bitboard pawns = position.by_kind[PAWN] & ours & ~pinned
    cdef Bitboard movers = ours ^ pawns ^ bit(king)
    cdef Bitboard targets
    cdef int origin, piece
    out = add_pawn_moves(out, us, pawns, ~ours, every)
    while movers:
        origin = movers.pop()
        piece = position.board[origin]
        targets = attacks(piece, origin, occupied) & ~ours
        if has(pinned, origin):
            targets &= tables.ray[king][origin]
        out = add_piece_moves(out, us, piece, origin, targets, every)
    if position.hands[us]:
        out = add_drops(position, out, ~occupied)
    return out - moves


cdef int legal_moves(Position* position, Move* moves) noexcept nogil:
    return generate(position, moves, True)


cdef int useful_moves(Position* position, Move* moves) noexcept nogil:
    return generate(position, moves, False)


cdef int checking_evasions(Position* position, Move* moves) noexcept nogil:
    cdef State state
    cdef int i, kept = 0
    for i in range(legal_moves(position, moves)):
        do_move(position, moves[i], &state)
        if in_check(position):
            moves[kept] = moves[i]
            kept += 1
        undo_move(position)
    return kept


cdef inline Bitboard checking_squares(int piece, int king, Bitboard sight) noexcept nogil:
    """A piece checks from the squares that the enemy's like piece would attack from the king."""
    return tables.reach[piece ^ 16][king] & sight


cdef inline Move* add_checking_drops(Position* position, Move* out, Bitboard sight) noexcept nogil:
    cdef int us = position.side, enemy = position.kings[us ^ 1]
    cdef Hand hand = position.hands[us]
    cdef Bitboard targets
    cdef int piece_type
    sight &= ~occupancy(position)
    for piece_type in range(GOLD, PAWN, -1):
        if hand_count(hand, piece_type):
            targets = checking_squares(make_piece(us, piece_type), enemy, sight)
            out = add_each(out, make_drop(piece_type, 0), targets)
    targets = checking_squares(make_piece(us, PAWN), enemy, sight)
    if hand_count(hand, PAWN) and not targets.empty():
        out = add_each(out, make_drop(PAWN, 0), pawn_drop_targets(position, targets))
    return out


cdef int checking_moves(Position* position, Move* moves) noexcept nogil:
    cdef int us = position.side
    cdef int enemy = position.kings[us ^ 1]
    if enemy == NO_SQUARE:
        return 0
    if in_check(position):
        return checking_evasions(position, moves)

    cdef Bitboard occupied = occupancy(position)
    # The squares with a clear line to the enemy king. Taking the moving piece off the board would
    # add none that matters: if it could check along a line that it blocks, it would be checking.
    cdef Bitboard sight = (
        rook_attacks(enemy, occupied) | bishop_attacks(enemy, occupied)
        | tables.reach[make_piece(us ^ 1, KNIGHT)][enemy]
    )
    cdef Bitboard unmasking = blockers(position, us ^ 1, occupied)
    cdef Bitboard movers = position.by_color[us] & (unmasking | near_enough(position, us, enemy))
    cdef Move* out = add_checking_drops(position, moves, sight)
    cdef Bitboard pinned = blockers(position, us, occupied)
    cdef Bitboard targets, discovered, plain, promoted
    cdef int origin, piece
    while movers:
        origin = movers.pop()
        piece = position.board[origin]
        discovered = ~tables.ray[enemy][origin] if has(unmasking, origin) else Bitboard(0, 0)
        plain = checking_squares(piece, enemy, sight) | discovered
        promoted = checking_squares(piece | PROMOTED, enemy, sight) | discovered
        targets = tables.reach[piece][origin] & ~position.by_color[us] & (plain | promoted)
        if targets.empty():
            continue
        if type_of(piece) == KING:
            targets &= king_targets(position, us, occupied, False)
        else:
            targets &= attacks(piece, origin, occupied)
        if has(pinned, origin):
            targets &= tables.ray[position.kings[us]][origin]
        if type_of(piece) < GOLD:
            out = add_each(
                out, make_move(origin, 0) | PROMOTION, promoting(us, origin, targets) & promoted
            )
        out = add_each(out, make_move(origin, 0), targets & plain & tables.alive[piece])
    return out - moves


cdef bint is_checkmate(Position* position) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    if not in_check(position):
        return False
    if king_targets(position, position.side, occupancy(position), True):
        return False
    return position.state.checkers.several() or add_replies(position, moves, False) == moves


cdef bint is_legal(Position* position, Move move) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef int i
    for i in range(legal_moves(position, moves)):
        if moves[i] == move:
            return True
    return False
