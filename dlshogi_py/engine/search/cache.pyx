"""A fixed-size cache of evaluations, keyed by position. Searches and threads may share it.

Moves are not stored: they are generated again in the same order. That halves an entry, and a
clash of keys can then give wrong priors but never an illegal move.
"""

cimport cython
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from dlshogi_py.engine.search.hints cimport prefer_large_pages, prefetch

MIN_BYTES = 1 << 16


@cython.final
cdef class Cache:
    def __cinit__(self, uint64_t size):
        cdef uint64_t i
        if size < MIN_BYTES:
            raise ValueError("the cache is too small")
        # An entry takes about 24 words, so the index stays a third full.
        self.index_size = min(size // 8 // 9, <uint64_t>0xFFFFFFFFU)
        # Shards are large, since a shard's first entry makes a whole large page real.
        self.shard_count = 1
        while self.shard_count < MAX_SHARDS and self.shard_count << 25 <= size:
            self.shard_count *= 2
        self.ring_words = (size // 8 - self.index_size) // self.shard_count
        self.index = <atomic[uint64_t]*>calloc(self.index_size, 8)
        self.rings = <uint64_t*>malloc(self.shard_count * self.ring_words * 8)
        if self.index == NULL or self.rings == NULL:
            raise MemoryError
        prefer_large_pages(self.index, self.index_size * 8)
        prefer_large_pages(self.rings, self.shard_count * self.ring_words * 8)
        for i in range(self.shard_count):
            self.shards[i].ring = self.rings + i * self.ring_words
        self.clear()

    def __dealloc__(self):
        free(self.index)
        free(self.rings)

    def clear(self):
        # Moving `written` on by more than the ring's size makes every entry look overwritten.
        cdef Shard* shard
        cdef uint64_t i
        with nogil:
            for i in range(self.shard_count):
                shard = &self.shards[i]
                shard.lock.acquire()
                shard.written += 2 * self.ring_words - shard.written % self.ring_words
                shard.lock.release()

    cdef bint find(self, Evaluation* entry, Prior* priors) noexcept nogil:
        cdef uint64_t place = self.place_of(entry.key).load()
        if (place ^ entry.key) & 0xFFFF:
            return False
        cdef Shard* shard = self.shard_of(entry.key)
        cdef uint64_t start = place >> 16
        cdef Evaluation* stored = <Evaluation*>&shard.ring[start % self.ring_words]
        prefetch_entry(stored, entry.count)
        shard.lock.acquire()
        cdef bint found = (
            shard.written - start <= self.ring_words
            and stored.key == entry.key and stored.count == entry.count
        )
        if found:
            entry.value = stored.value
            memcpy(priors, stored + 1, entry.count * sizeof(Prior))
        shard.lock.release()
        return found

    cdef void store(self, const Evaluation* entry, const Prior* priors) noexcept nogil:
        cdef uint64_t words = (sizeof(Evaluation) + entry.count * sizeof(Prior) + 7) // 8
        cdef Shard* shard = self.shard_of(entry.key)
        shard.lock.acquire()
        cdef uint64_t offset = shard.written % self.ring_words
        if offset + words > self.ring_words:
            shard.written += self.ring_words - offset
            offset = 0
        cdef Evaluation* stored = <Evaluation*>&shard.ring[offset]
        cdef uint64_t place = shard.written << 16 | entry.key & 0xFFFF
        stored[0] = entry[0]
        memcpy(stored + 1, priors, entry.count * sizeof(Prior))
        shard.written += words
        shard.lock.release()
        self.place_of(entry.key).store(place)
        prefetch_entry(<Evaluation*>&shard.ring[offset + words], entry.count)  # for the next


cdef inline void prefetch_entry(Evaluation* stored, uint32_t count) noexcept nogil:
    """Starts to load it before the lock is taken."""
    cdef size_t line
    for line in range((sizeof(Evaluation) + count * sizeof(Prior)) // 64 + 2):
        prefetch(<char*>stored + 64 * line)
