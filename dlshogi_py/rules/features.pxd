# dlshogi's input planes, bit-packed, and its move labels.
#
# A packed position is 83 little-endian 64-bit words. Word s < 81 holds the 62 planes of `input1`
# at square s, plane p in bit p. The last two words hold the planes of `input2`. Keeping a
# square's planes together suits integer convolutions, which all want channels last.
from libc.stdint cimport uint8_t

from dlshogi_py.rules.core cimport BLACK, Move, origin_of, target_of
from dlshogi_py.rules.position cimport Position

cdef enum:
    PACKED_SIZE = 664
    LABEL_COUNT = 2187

# The kinds of input2, each known by its number of planes.
cdef enum:
    PLAIN_PLANES = 57
    AOBAZERO_PLANES = 86
    NYUGYOKU_PLANES = 119

cdef uint8_t label_planes[2][88][81]  # [colour][origin][target], without promotion

cdef int checked_planes(int hand_planes) except -1
# Which of AobaZero's planes for the game's length is set, from 1 to 8, or 0 for none. The game
# is drawn after `max_moves`, where 0 is no limit.
cdef int length_plane(int move_number, int max_moves) noexcept nogil
cdef void pack_features(
    Position* position, int hand_planes, int max_moves, uint8_t* packed
) noexcept nogil


cdef inline int move_label(Move move, int side) noexcept nogil:
    cdef int target = target_of(move)
    cdef int plane = label_planes[side][origin_of(move)][target] + 10 * (move >> 14)
    return 81 * plane + (target if side == BLACK else 80 - target)
