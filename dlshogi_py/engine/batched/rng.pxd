# Random numbers that need no GIL, from one word of state (SplitMix64).
from libc.math cimport cos, log, pow, sqrt
from libc.stdint cimport uint64_t


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """Between 0 and 1, and never either."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t x = state[0]
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return (((x ^ x >> 31) >> 12) + 0.5) / 4503599627370496.0


cdef inline double gumbel_draw(uint64_t* state) noexcept nogil:
    return -log(-log(uniform(state)))


cdef inline double gamma_draw(uint64_t* state, double alpha) noexcept nogil:
    """Marsaglia and Tsang's method for alpha + 1, scaled down to alpha."""
    cdef double d = alpha + 2.0 / 3
    cdef double normal, cube
    while True:
        normal = sqrt(-2 * log(uniform(state)))
        normal *= cos(6.283185307179586 * uniform(state))  # 2 pi; M_PI is not standard C++
        cube = 1 + normal / sqrt(9 * d)
        cube = cube * cube * cube
        if cube > 0 and log(uniform(state)) < normal * normal / 2 + d * (1 - cube + log(cube)):
            return d * cube * pow(uniform(state), 1 / alpha)
