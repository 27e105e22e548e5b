"""Encodes positions and moves as dlshogi's networks expect them."""

from libc.math cimport exp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from dlshogi_py.rules.bitboard cimport (
    Bitboard, bishop_attacks, bit, line_attacks, rook_attacks, tables,
)
from dlshogi_py.rules.core cimport (
    BISHOP, GOLD, KING, KNIGHT, LANCE, PAWN, ROOK, SILVER, SQUARES, WHITE, full_set, hand_count,
    hand_order, type_of,
)
from dlshogi_py.rules.endings cimport Camp, camp_of
from dlshogi_py.rules.position cimport in_check, occupancy

PACKED_BYTES = PACKED_SIZE
LABELS = LABEL_COUNT


cdef enum:
    SPARE = 83  # a word past the packed ones, for attacks that fall off the board
    AOBAZERO_DRAW = 513  # the move limit of the games that AobaZero learnt from

# [side to move][piece][square]: the words of the squares that it attacks by a single step.
cdef uint8_t steps[2][32][SQUARES][8]


cdef inline void attack(uint64_t* word, uint64_t planes, int base) noexcept nogil:
    # Three bits say that a square has at least one, two and three attackers. `planes` sets the
    # first. The shift copies the old first and second up by one, which counts this attacker.
    word[0] |= planes | (word[0] & 3ULL << (base + 28)) << 1


cdef inline Bitboard slides(int kind, int square, Bitboard occupied) noexcept nogil:
    if kind == LANCE:
        return line_attacks(square, 0, occupied)
    return bishop_attacks(square, occupied) if kind == BISHOP else rook_attacks(square, occupied)


cdef inline void pack_kind(
    Position* position, int color, int kind, int step_count, uint64_t* words
) noexcept nogil:
    """Pack one kind of piece. That gives the loops fixed lengths, which the CPU predicts well."""
    cdef int base = 0 if color == position.side else 31
    cdef int first = 0 if position.side == BLACK else 80
    cdef int sign = 1 if position.side == BLACK else -1
    cdef Bitboard pieces = position.by_color[color] & position.by_kind[kind]
    cdef Bitboard targets
    cdef uint64_t plane, attacked
    cdef int square, piece, i
    if kind == KING:  # by_kind[KING] holds horses and dragons too
        pieces &= bit(position.kings[color])
    while pieces:
        square = pieces.pop()
        piece = position.board[square]
        plane = 1ULL << (base + type_of(piece) - 1)
        words[first + sign * square] |= plane
        attacked = plane << 14 | 1ULL << (base + 28)
        for i in range(step_count):
            attack(&words[steps[position.side][piece][square][i]], attacked, base)
        if step_count == 0:
            targets = tables.reach[piece][square] & (
                tables.reach[KING][square] | slides(kind, square, occupancy(position))
            )
            while targets:
                attack(&words[first + sign * targets.pop()], attacked, base)


cdef inline void pack_side(Position* position, int color, uint64_t* words) noexcept nogil:
    pack_kind(position, color, PAWN, 1, words)
    pack_kind(position, color, KNIGHT, 2, words)
    pack_kind(position, color, SILVER, 5, words)
    pack_kind(position, color, GOLD, 6, words)
    pack_kind(position, color, KING, 8, words)
    pack_kind(position, color, LANCE, 0, words)
    pack_kind(position, color, BISHOP, 0, words)
    pack_kind(position, color, ROOK, 0, words)


cdef inline uint64_t held_planes(Position* position, int color, int pawn_planes) noexcept nogil:
    cdef uint64_t planes = 0
    cdef int index, piece_type, width, offset = 0
    for index in range(7):
        piece_type = hand_order(index)
        width = pawn_planes if piece_type == PAWN else full_set(piece_type)
        planes |= (1ULL << min(hand_count(position.hands[color], piece_type), width)) - 1 << offset
        offset += width
    return planes


cdef inline uint64_t camp_planes(Position* position, int color) noexcept nogil:
    # With more pieces or points than declaring needs, dlshogi sets none of that count's planes.
    # Its models have learnt that, so this does the same.
    cdef Camp camp = camp_of(position, color)
    cdef int missing_points = (28 if color == BLACK else 27) - camp.points
    cdef uint64_t planes = camp.king_inside
    if 1 <= camp.pieces <= 10:
        planes |= 1ULL << (11 - camp.pieces)
    if 0 <= missing_points < 20:
        planes |= 1ULL << (11 + missing_points)
    return planes


cdef int checked_planes(int hand_planes) except -1:
    if hand_planes not in (PLAIN_PLANES, AOBAZERO_PLANES, NYUGYOKU_PLANES):
        raise ValueError(f"no input2 has {hand_planes} planes")
    return hand_planes


cdef int length_plane(int move_number, int max_moves) noexcept nogil:
    # Under a lower limit, its last 160 moves are stretched to end where AobaZero's games do.
    cdef int span = min(max_moves, 160)
    cdef int start = max_moves - span
    cdef int number = min(move_number, AOBAZERO_DRAW - 1)
    cdef double share
    if 0 < max_moves < AOBAZERO_DRAW and number > start:
        share = 1 / (1 + exp(-5 * (2.0 * (number - start) / span - 1)))
        number = <int>(share * (AOBAZERO_DRAW - start) + start)
    return 0 if number <= 190 else min(1 + (number - 190) // 40, 8)


cdef void pack_aobazero(Position* position, int max_moves, uint64_t* words) noexcept nogil:
    """`words` are input2's two. A hand has 38 planes, so the second hand runs over into both."""
    cdef uint64_t theirs = held_planes(position, position.side ^ 1, 18)
    cdef int length = length_plane(position.move_number, max_moves)
    words[0] = held_planes(position, position.side, 18) | theirs << 38
    words[1] = theirs >> (64 - 38) | <uint64_t>in_check(position) << (76 - 64)
    words[1] |= <uint64_t>(position.side == WHITE) << (77 - 64)
    if length:
        words[1] |= 1ULL << (77 + length - 64)


cdef void pack_features(
    Position* position, int hand_planes, int max_moves, uint8_t* packed
) noexcept nogil:
    cdef uint64_t[SPARE + 1] words
    cdef uint64_t camps
    cdef int us = position.side
    memset(words, 0, sizeof(words))
    pack_side(position, BLACK, words)
    pack_side(position, WHITE, words)
    if hand_planes == AOBAZERO_PLANES:
        pack_aobazero(position, max_moves, &words[81])
    else:
        words[81] = held_planes(position, us, 8) | held_planes(position, us ^ 1, 8) << 28
        words[81] |= <uint64_t>in_check(position) << 56
    if hand_planes == NYUGYOKU_PLANES:
        camps = camp_planes(position, us) | camp_planes(position, us ^ 1) << 31
        words[81] |= camps << 57
        words[82] = camps >> 7
    memcpy(packed, words, PACKED_SIZE)


cdef int direction_plane(int files, int ranks) noexcept:
    cdef int sideways = 0 if files == 0 else 1 if files > 0 else 2
    if ranks == -2 and abs(files) == 1:
        return 7 + sideways
    if ranks == 0:
        return 2 + sideways
    return sideways if ranks < 0 else 5 + sideways


cdef void fill_label_planes() noexcept:
    cdef int origin, target, files, ranks
    for target in range(SQUARES):
        for origin in range(SQUARES):
            files = target // 9 - origin // 9
            ranks = target % 9 - origin % 9
            label_planes[BLACK][origin][target] = direction_plane(files, ranks)
            label_planes[WHITE][origin][target] = direction_plane(-files, -ranks)
        for origin in range(SQUARES, 88):
            label_planes[BLACK][origin][target] = 20 + origin - SQUARES
            label_planes[WHITE][origin][target] = 20 + origin - SQUARES


cdef void fill_steps() noexcept:
    cdef int piece, square, target, i
    cdef Bitboard targets
    for piece in range(32):
        for square in range(SQUARES):
            targets = tables.reach[piece][square]
            for i in range(8):
                target = targets.pop() if targets else SPARE
                steps[BLACK][piece][square][i] = target
                steps[WHITE][piece][square][i] = SPARE if target == SPARE else 80 - target


fill_label_planes()
fill_steps()
