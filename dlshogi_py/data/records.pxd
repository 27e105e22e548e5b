from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t

from dlshogi_py.rules.position cimport Position


cdef enum:  # a sample's marks; samples.py explains them
    POINTS = 3
    WIN_RATE = 4
    LEVEL = 8
    FIRST_OF_GAME = 16


cdef packed struct Sample:
    uint8_t hcp[32]
    uint64_t first  # index of its first candidate
    uint16_t count
    int16_t score  # for the side to move
    uint8_t marks
    uint16_t move_number  # 0 if the format has none


cdef packed struct Candidate:
    uint16_t move
    uint16_t visits


cdef bint teaches(Position* position) noexcept nogil
