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


cdef inline int u16(const uint8_t* data) noexcept nogil:
    return data[0] | data[1] << 8


cdef inline void put_u16(uint8_t* data, int value) noexcept nogil:
    data[0] = value & 255
    data[1] = value >> 8 & 255


cdef inline int points_for(int side, int result) noexcept nogil:
    """0, 1 or 2 for a loss, a draw or a win."""
    return 1 if result == 0 else 2 if result == side + 1 else 0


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
