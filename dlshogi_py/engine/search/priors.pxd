# From a row of logits to the priors of a position's moves.
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from dlshogi_py.engine.search.node cimport Prior, pack_prior
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.features cimport move_label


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


cdef inline float power_of_two(float x) noexcept nogil:
    """For x from -100 to 0, to one part in 100,000. Unlike `expf`, a loop of these vectorises."""
    cdef int32_t whole = <int32_t>(x - <float>0.5)
    cdef int32_t bits = (whole + 127) << 23
    cdef float scale, y = (x - whole) * <float>0.69314718
    memcpy(&scale, &bits, 4)
    cdef float tail = <float>(1.0 / 6) + y * (<float>(1.0 / 24) + y * <float>(1.0 / 120))
    return scale * (1 + y * (1 + y * (<float>0.5 + y * tail)))


cdef inline bint softmax(
    const uint8_t* logits, bint half, const Move* moves, int count, int side, float temperature,
    Prior* priors,
) noexcept nogil:
    """False if a logit is not a number."""
    cdef float[MAX_MOVES] weights
    cdef float peak = -1e30, total = 0, scale = <float>1.44269504 / temperature
    cdef bint numbers = True
    cdef int i
    for i in range(count):
        weights[i] = logit_at(logits, half, move_label(moves[i], side))
        peak = max(peak, weights[i])
        numbers &= weights[i] < <float>1e30
    if not numbers or peak <= <float>-1e30:
        return False
    for i in range(count):
        weights[i] = max((weights[i] - peak) * scale, <float>-100)
    for i in range(count):
        weights[i] = power_of_two(weights[i])
    for i in range(count):
        total += weights[i]
    scale = 1 / total
    for i in range(count):
        priors[i] = pack_prior(weights[i] * scale)
    return True
