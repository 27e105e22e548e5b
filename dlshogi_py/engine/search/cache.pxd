cimport cython
from libc.stdint cimport uint16_t, uint64_t

from dlshogi_py.engine.search.lock cimport SpinLock
from dlshogi_py.engine.search.tree cimport Prior


# What the network and the leaf mate search said of a position. Its priors follow it.
cdef struct Evaluation:
    uint64_t key
    float value  # for the side to move
    uint16_t count  # of moves
    uint16_t mate_depth  # there is no mate in this many plies


@cython.final
cdef class Cache:
    cdef SpinLock lock
    cdef uint64_t* ring  # entries of any length, the newest overwriting the oldest
    cdef uint64_t* index  # by key: the value of `written` when its entry began
    cdef uint64_t ring_words
    cdef uint64_t index_size
    cdef uint64_t written  # words written since the cache was made; it only grows

    cdef inline uint64_t* place_of(self, uint64_t key) noexcept nogil:
        return self.index + ((key >> 32) * self.index_size >> 32)

    # Fills in the rest of `entry`, and `priors`, if its key and count are found.
    cdef bint find(self, Evaluation* entry, Prior* priors) noexcept nogil
    cdef void store(self, const Evaluation* entry, const Prior* priors) noexcept nogil
