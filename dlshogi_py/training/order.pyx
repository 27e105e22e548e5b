"""The order of the samples in a pass: a shuffle that is computed, and so takes no memory.

Blocks of neighbours are shuffled over all the data, then single samples within each window of
that order. A window's blocks fit in the page cache, so data on disk is read a block at a time.
"""

from libc.stdint cimport int64_t, uint64_t

cdef enum:
    BLOCK = 256
    ROUNDS = 6


cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


cdef inline uint64_t subkey(uint64_t key, uint64_t number) noexcept nogil:
    return scrambled(key + (number + 1) * 0x9E3779B97F4A7C15ULL)


cdef uint64_t permuted(uint64_t x, uint64_t size, uint64_t key) noexcept nogil:
    """A Feistel network over the next power of four, repeated until it lands below `size`."""
    cdef int turn, half = 3
    cdef uint64_t left, right, mask
    while <uint64_t>1 << 2 * half < size:
        half += 1
    mask = (<uint64_t>1 << half) - 1
    while True:
        left, right = x >> half, x & mask
        for turn in range(ROUNDS):
            left, right = right, left ^ subkey(key, right << 3 | turn) & mask
        x = left << half | right
        if x < size:
            return x


def shuffle(int64_t[::1] draws, uint64_t count, uint64_t seed, uint64_t window):
    cdef uint64_t place, key, first
    cdef Py_ssize_t i
    if not 0 < count < 2**60 or window == 0:
        raise ValueError("there is nothing to shuffle")
    with nogil:
        for i in range(draws.shape[0]):
            place, key = <uint64_t>draws[i] % count, subkey(scrambled(seed), draws[i] // count)
            first = place - place % window
            place = first + permuted(place - first, min(window, count - first), subkey(key, first))
            if place // BLOCK < count // BLOCK:
                place = permuted(place // BLOCK, count // BLOCK, key) * BLOCK + place % BLOCK
            draws[i] = place
