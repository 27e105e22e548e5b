"""A fixed-size cache of evaluations, keyed by position. Searches and threads may share it.

Moves are not stored: they are generated again in the same order. That halves an entry, and a
clash of keys can then give wrong priors but never an illegal move.
"""

cimport cython
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from dlshogi_py.engine.search.hints cimport prefer_large_pages

MIN_BYTES = 1 << 16


@cython.final
cdef class Cache:
    def __cinit__(self, uint64_t size):
        if size < MIN_BYTES:
            raise ValueError("the cache is too small")
        # An entry takes about 24 words, so the index stays a third full.
        self.index_size = min(size // 8 // 9, <uint64_t>0xFFFFFFFFU)
        self.ring_words = size // 8 - self.index_size
        self.index = <uint64_t*>calloc(self.index_size, 8)
        self.ring = <uint64_t*>malloc(self.ring_words * 8)
        if self.index == NULL or self.ring == NULL:
            raise MemoryError
        prefer_large_pages(self.index, self.index_size * 8)
        prefer_large_pages(self.ring, self.ring_words * 8)
        self.clear()

    def __dealloc__(self):
        free(self.index)
        free(self.ring)

    def clear(self):
        # Moving `written` on by more than the ring's size makes every entry look overwritten.
        self.lock.acquire()
        self.written += 2 * self.ring_words - self.written % self.ring_words
        self.lock.release()

    cdef bint find(self, Evaluation* entry, Prior* priors) noexcept nogil:
        cdef Evaluation* stored
        cdef bint found = False
        self.lock.acquire()
        cdef uint64_t start = self.place_of(entry.key)[0]
        if self.written - start <= self.ring_words:
            stored = <Evaluation*>&self.ring[start % self.ring_words]
            found = stored.key == entry.key and stored.count == entry.count
            if found:
                entry[0] = stored[0]
                memcpy(priors, stored + 1, entry.count * sizeof(Prior))
        self.lock.release()
        return found

    cdef void store(self, const Evaluation* entry, const Prior* priors) noexcept nogil:
        cdef uint64_t words = (sizeof(Evaluation) + entry.count * sizeof(Prior) + 7) // 8
        self.lock.acquire()
        cdef uint64_t offset = self.written % self.ring_words
        if offset + words > self.ring_words:
            self.written += self.ring_words - offset
            offset = 0
        cdef Evaluation* stored = <Evaluation*>&self.ring[offset]
        stored[0] = entry[0]
        memcpy(stored + 1, priors, entry.count * sizeof(Prior))
        self.place_of(entry.key)[0] = self.written
        self.written += words
        self.lock.release()
