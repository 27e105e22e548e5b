# The binary training formats; docs/formats.md describes them.
from libc.stdint cimport uint8_t

from dlshogi_py.rules.core cimport PROMOTION, Move, is_drop, origin_of, target_of

cdef enum:
    HCPE_SIZE = 38
    PSV_SIZE = 40
    GAME_HEADER_SIZE = 36
    MOVE_SIZE = 6
    CANDIDATE_SIZE = 4
    MAX_CANDIDATES = 593
    MAX_GAME_MOVES = 512  # dlshogi's loader asserts on a longer game
    # Our own marks. Other programs pass over them.
    UNKNOWN_RESULT = 0x20  # in the result byte of a draw; in PackedSfenValue, the padding
    WIN_RATE_SCORES = 0x80  # in hcpe3's opponent byte: the scores are on dlshogi's scale
    NO_POINTS = 3


cdef inline int u16(const uint8_t* data) noexcept nogil:
    return data[0] | data[1] << 8


cdef inline void put_u16(uint8_t* data, int value) noexcept nogil:
    data[0] = value & 255
    data[1] = value >> 8 & 255


cdef inline int points_for(int side, int result) noexcept nogil:
    """From a result byte: 0, 1 or 2 for a loss, a draw or a win, or else NO_POINTS."""
    if result & 3 == 0:
        return NO_POINTS if result & UNKNOWN_RESULT else 1
    return 2 if result & 3 == side + 1 else 0


cdef inline bint is_no_move(int move) noexcept nogil:
    """0, as in sets of scores alone, or YaneuraOu's code for a pass, a resignation or a win."""
    return move < 512 and origin_of(move) == target_of(move)


cdef inline const uint8_t* best_candidate(const uint8_t* ply) noexcept nogil:
    """The move played, unless it has under a tenth of the most visits. NULL if none has any."""
    cdef const uint8_t* best = NULL
    cdef const uint8_t* candidate = ply + MOVE_SIZE
    cdef int _index, most = 0, played = 0
    for _index in range(u16(ply + 4)):
        if u16(candidate + 2) > most:
            best, most = candidate, u16(candidate + 2)
        if u16(candidate) == u16(ply):
            played = u16(candidate + 2)
        candidate += CANDIDATE_SIZE
    return ply if most and 10 * played >= most else best


cdef inline Move from_yaneuraou(int move) noexcept nogil:
    """0 if it cannot be a move."""
    cdef int origin = origin_of(move)
    if move >> 14 == 1:
        return (80 + origin) << 7 | target_of(move) if 1 <= origin <= 7 else 0
    if move >> 14 == 3 or origin > 80:
        return 0
    return move & 0x3FFF | (PROMOTION if move >> 15 else 0)


cdef inline int to_yaneuraou(Move move) noexcept nogil:
    if is_drop(move):
        return 0x4000 | (origin_of(move) - 80) << 7 | target_of(move)
    return move & 0x3FFF | (move & PROMOTION) << 1
