cimport cython
from libc.stdint cimport int64_t, uint64_t
from libcpp.atomic cimport atomic

from dlshogi_py.engine.search.batch cimport Batch
from dlshogi_py.engine.search.cache cimport Cache
from dlshogi_py.engine.search.descent cimport Descent, Parameters
from dlshogi_py.engine.search.no_mates cimport NoMates
from dlshogi_py.engine.search.node cimport Node
from dlshogi_py.engine.search.tree cimport Tree
from dlshogi_py.rules.game cimport Game


cdef struct BatchPlan:
    int size  # the most rows
    int least  # the rows that playouts may take in the smallest tree
    double full_at  # the root's visits from which playouts may take all of them
    int prefetch_step  # if not 0, prefetched positions fill the rows up to a multiple of this


@cython.final
cdef class Search:
    cdef Cache cache
    cdef readonly Game game
    cdef object settings
    cdef Parameters parameters
    cdef NoMates no_mates
    cdef Node* forced  # see Descent
    cdef Tree tree

    cdef atomic[bint] halted
    cdef atomic[int64_t] unstarted  # playouts that may still begin
    # Since `begin`.
    cdef atomic[uint64_t] finished_playouts
    cdef atomic[uint64_t] evaluations  # rows that the network answered
    cdef atomic[uint64_t] cache_hits
    cdef atomic[int] depth  # the greatest

    cdef void start_on(self, Game game, uint64_t playouts) noexcept
    cdef void configure(self, settings, Game game) except *
    cdef int reserve_playouts(self, int wanted) noexcept nogil
    cdef bint descend(self, Descent* descent, Batch batch, int visits) noexcept nogil
    cdef int start_playouts(self, Batch batch, int rows, int collisions) noexcept nogil
    cdef void prefetch_rows(self, Batch batch, int rows) noexcept nogil
    cdef void gather_rows(self, Batch batch, BatchPlan plan) noexcept nogil
    cdef void prepare(self, Descent* descent, bint prefetching) noexcept nogil
    cdef int read_rows(self, Batch batch, int first, int end) noexcept nogil
    cdef bint apply_rows(self, Batch batch) noexcept nogil
    cdef void empty(self, Batch batch, int first_unread) noexcept nogil
