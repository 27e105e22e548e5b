cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from dlshogi_py.engine.search.playout cimport Playout
from dlshogi_py.engine.search.tree cimport Node


cdef inline float logit_at(const uint8_t* logits, bint half, int label) noexcept nogil:
    if not half:
        return (<const float*>logits)[label]
    # C++17 has no FP16 type, so the sign, exponent and fraction move to their places in a float.
    cdef uint32_t given = (<const uint16_t*>logits)[label]
    cdef uint32_t bits = (given & 0x8000) << 16 | (given & 0x7FFF) << 13
    cdef float value
    if given & 0x7C00 == 0x7C00:  # infinity and NaN must stay so
        bits |= 0x7F800000
    memcpy(&value, &bits, sizeof(float))
    return value * <float>5.192296858534828e33  # 2^112: the exponents' biases differ by 112


@cython.final
cdef class Batch:
    cdef uint8_t[:, ::1] packed
    cdef uint8_t[:, ::1] policy  # the bytes of each row's logits, for `logit_at`
    cdef bint half_logits  # whether they are FP16, as a GPU sends them, and not FP32
    cdef float[::1] value
    cdef readonly int capacity
    cdef readonly int count  # rows that wait for the network
    cdef Playout* playouts  # one a row
    # The paths of descents that met a pending node, end to end. Their virtual visits steer the
    # rest of the batch elsewhere.
    cdef Node** collided
    cdef int collided_nodes
    cdef int collisions
