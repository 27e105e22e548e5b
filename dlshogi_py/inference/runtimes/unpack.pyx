"""Unpacks positions for runtimes that take floats. rules/planes.py is the reference.

A row mostly gets a position much like its last, so only the bits that differ are written.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from dlshogi_py.rules.features cimport PACKED_SIZE


cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)


cdef void unpack_one(
    const uint8_t* packed, uint8_t* shown, float* input1, float* input2, int hand_planes
) noexcept nogil:
    cdef uint64_t[83] words, before
    cdef uint64_t changed
    cdef int square, plane, word, _turn
    cdef float value
    memcpy(words, packed, PACKED_SIZE)
    memcpy(before, shown, PACKED_SIZE)
    memcpy(shown, words, PACKED_SIZE)
    for square in range(81):
        changed = (words[square] ^ before[square]) << 2 >> 2
        # Most squares have few changes. Writing the last plane again costs less than a branch.
        for _turn in range(3):
            plane = lowest_bit(changed | 1ULL << 61)
            input1[81 * plane + square] = <int>(words[square] >> plane & 1)
            changed &= changed - 1
        while changed:
            plane = lowest_bit(changed)
            input1[81 * plane + square] = <int>(words[square] >> plane & 1)
            changed &= changed - 1
    for word in range(2):
        changed = words[81 + word] ^ before[81 + word]
        while changed:
            plane = lowest_bit(changed)
            value = <int>(words[81 + word] >> plane & 1)
            plane += 64 * word
            for square in range(81 if plane < hand_planes else 0):
                input2[81 * plane + square] = value
            changed &= changed - 1


def unpack_into(
    const uint8_t[:, ::1] packed,
    uint8_t[:, ::1] shown,
    float[:, :, :, ::1] input1,
    float[:, :, :, ::1] input2,
):
    cdef Py_ssize_t row
    if not (
        len(packed) <= min(len(shown), len(input1), len(input2))
        and packed.shape[1] == shown.shape[1] == PACKED_SIZE
        and input1.shape[1] == 62 and input2.shape[1] <= 128
        and input1.shape[2] * input1.shape[3] == input2.shape[2] * input2.shape[3] == 81
    ):
        raise ValueError("the buffers do not match the batch")
    with nogil:
        for row in range(packed.shape[0]):
            unpack_one(
                &packed[row, 0], &shown[row, 0], &input1[row, 0, 0, 0], &input2[row, 0, 0, 0],
                input2.shape[1],
            )
