"""Sorts more rows than memory holds: sorted runs go into one file, and are merged from there.

A shuffle is a sort by random keys, and a draw is the beginning of a shuffle.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport pop_heap, push_heap, sort
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.rows cimport FOR_TESTS, Row, after, end_of, first_of, size_of
from dlshogi_py.rules.hcp cimport HCP_SIZE

cdef enum:
    READ_BYTES = 1 << 17  # of each run at a time; far more than the largest row has
    PIECE_BYTES = 1 << 20
    BIN_SHIFT = 48


cdef enum Order:
    BY_POSITION, AT_RANDOM, AS_READ


_ORDERS = {"position": BY_POSITION, "random": AT_RANDOM, "input": AS_READ}


cdef struct Entry:
    uint64_t key
    const Row* row
    size_t run


cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    """SplitMix64's. No two numbers give the same."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


cdef bint precedes(const Entry& a, const Entry& b) noexcept nogil:
    if a.key != b.key:
        return a.key < b.key
    cdef int order = memcmp(a.row.hcp, b.row.hcp, HCP_SIZE)
    if order == 0:
        order = (a.row.marks & FOR_TESTS) - (b.row.marks & FOR_TESTS)
    return order < 0 if order else a.row.place < b.row.place


cdef bint follows(const Entry& a, const Entry& b) noexcept nogil:
    return precedes(b, a)


cdef class Sorter:
    cdef object file
    cdef Order order
    cdef uint64_t seed
    cdef size_t run_bytes
    cdef string waiting
    cdef readonly uint64_t size
    # For each run: where its unread part starts and ends, and the rows that are in memory.
    cdef vector[uint64_t] starts, ends
    cdef list buffers
    cdef vector[Entry] heap
    # For a draw: rows by the top bits of their keys. Those past `last_bin` cannot be drawn.
    cdef vector[uint64_t] bins
    cdef uint64_t wanted, last_bin, held

    def __cinit__(self, file, str order, uint64_t seed, size_t run_bytes, uint64_t wanted=0):
        self.file, self.order, self.run_bytes = file, _ORDERS[order], run_bytes
        self.seed, self.wanted = scrambled(seed + 1), wanted
        self.last_bin = (1 << 64 - BIN_SHIFT) - 1
        self.bins.resize(self.last_bin + 1 if wanted else 0)

    def add(self, bytes rows not None):
        cdef const Row* row = first_of(rows)
        cdef const Row* end = end_of(rows)
        cdef uint64_t key
        while row < end:
            key = self.key_of(row)
            if not self.wanted or self.may_be_drawn(key >> BIN_SHIFT, row):
                if self.waiting.size() + size_of(row) > self.run_bytes:
                    self.write_run()
                self.waiting.append(<const char*>&key, sizeof(key))
                self.waiting.append(<const char*>row + sizeof(key), size_of(row) - sizeof(key))
            row = after(row)

    cdef uint64_t key_of(self, const Row* row) noexcept:
        cdef uint64_t[4] words
        cdef uint64_t key = self.seed
        cdef int i
        if self.order == AS_READ:
            return row.place
        if self.order == AT_RANDOM:
            return scrambled(key + row.place * 0x9E3779B97F4A7C15ULL)
        memcpy(words, row.hcp, HCP_SIZE)
        for i in range(4):
            key = scrambled(key + words[i])
        return key

    cdef bint may_be_drawn(self, uint64_t which, const Row* row) noexcept:
        if which <= self.last_bin and not row.marks & FOR_TESTS:
            self.bins[which] += 1
            self.held += 1
            while self.held - self.bins[self.last_bin] >= self.wanted:
                self.held -= self.bins[self.last_bin]
                self.last_bin -= 1
        return which <= self.last_bin

    cdef void write_run(self) except *:
        cdef const Row* row = <const Row*>self.waiting.data()
        cdef vector[Entry] entries
        cdef string out
        cdef size_t i
        if self.waiting.empty():
            return
        while <const char*>row < self.waiting.data() + self.waiting.size():
            entries.push_back(Entry(row.key, row, 0))
            row = after(row)
        sort(entries.begin(), entries.end(), precedes)
        for i in range(entries.size()):
            out.append(<const char*>entries[i].row, size_of(entries[i].row))
            if out.size() >= PIECE_BYTES or i + 1 == entries.size():
                self.file.write(<bytes>out)
                out.clear()
        self.starts.push_back(self.size)
        self.size += self.waiting.size()
        self.ends.push_back(self.size)
        self.waiting.clear()

    def take(self):
        cdef string out
        cdef Entry entry
        cdef size_t run
        if self.buffers is None:
            self.write_run()
            self.waiting.shrink_to_fit()
            self.buffers = [b""] * <Py_ssize_t>self.starts.size()
            for run in range(self.starts.size()):
                self.push(run, NULL)
        while out.size() < PIECE_BYTES and not self.heap.empty():
            pop_heap(self.heap.begin(), self.heap.end(), follows)
            entry = self.heap.back()
            self.heap.pop_back()
            out.append(<const char*>entry.row, size_of(entry.row))
            self.starts[entry.run] += size_of(entry.row)
            self.push(entry.run, after(entry.row))
        return <bytes>out

    cdef void push(self, size_t run, const Row* row) except *:
        """The run's next row, which is read if it is not all in the buffer."""
        cdef const char* end = <const char*>end_of(self.buffers[run])
        cdef size_t size = min(self.ends[run] - self.starts[run], <uint64_t>READ_BYTES)
        if size == 0:
            return
        if row == NULL or <const char*>(row + 1) > end or <const char*>after(row) > end:
            self.file.seek(self.starts[run])
            self.buffers[run] = self.file.read(size)
            if <size_t>len(self.buffers[run]) != size:
                raise OSError("a temporary file is cut off")
            row = first_of(self.buffers[run])
        self.heap.push_back(Entry(row.key, row, run))
        push_heap(self.heap.begin(), self.heap.end(), follows)
