cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libcpp.atomic cimport atomic

from dlshogi_py.engine.search.lock cimport SpinLock
from dlshogi_py.engine.search.node cimport Prior

cdef enum:
    MAX_SHARDS = 32


# What the network said of a position. Its priors follow it.
cdef struct Evaluation:
    uint64_t key
    float value  # for the side to move
    uint32_t count  # of moves


cdef struct Shard:
    SpinLock lock
    uint64_t* ring  # entries of any length, the newest overwriting the oldest
    uint64_t written  # words written since the cache was made; it only grows


@cython.final
cdef class Cache:
    # By key: its shard's `written` when its entry began, above the key's lowest 16 bits. Those
    # bits settle nearly every miss with no lock.
    cdef atomic[uint64_t]* index
    cdef uint64_t index_size
    cdef uint64_t* rings
    cdef uint64_t ring_words
    cdef uint64_t shard_count  # a power of two
    cdef Shard shards[MAX_SHARDS]

    cdef inline atomic[uint64_t]* place_of(self, uint64_t key) noexcept nogil:
        return self.index + ((key >> 32) * self.index_size >> 32)

    cdef inline Shard* shard_of(self, uint64_t key) noexcept nogil:
        return &self.shards[key & (self.shard_count - 1)]

    # Fills in the rest of `entry`, and `priors`, if its key and count are found.
    cdef bint find(self, Evaluation* entry, Prior* priors) noexcept nogil
    cdef void store(self, const Evaluation* entry, const Prior* priors) noexcept nogil
