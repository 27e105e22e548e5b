cimport cython
from libc.stdint cimport uint64_t
from libcpp.atomic cimport atomic

from dlshogi_py.engine.search.batch cimport Batch
from dlshogi_py.engine.search.cache cimport Cache
from dlshogi_py.engine.search.leaf cimport LeafRules
from dlshogi_py.engine.search.lock cimport SpinLock
from dlshogi_py.engine.search.playout cimport Playout
from dlshogi_py.engine.search.proof cimport Proof
from dlshogi_py.engine.search.puct cimport Puct
from dlshogi_py.engine.search.tree cimport Node, Prior, Tree
from dlshogi_py.rules.game cimport Game
from dlshogi_py.rules.position cimport Position


cdef enum Descent:
    NOTHING  # there is no playout to start for now
    COLLIDED  # it met a node that another playout is waiting on
    SETTLED  # it met a proof, and has been backed up
    OPENED  # it ends at a node that is now PENDING


# Since `begin`.
cdef struct SearchCounters:
    uint64_t playouts  # finished; opening the root is not one
    uint64_t evaluations  # rows that the network answered
    uint64_t cache_hits
    int depth  # the greatest


@cython.final
cdef class Search:
    # Guards `tree`, `counts` and `unstarted`. Only descending and backing up need it: replaying
    # moves, mate search, input planes and the softmax are most of the work, and run outside.
    cdef SpinLock lock
    cdef Tree tree
    cdef SearchCounters counts
    cdef uint64_t unstarted  # playouts that may still begin
    cdef atomic[bint] halted

    cdef Cache cache
    cdef Game game
    cdef object settings
    cdef Puct puct[2]  # at the root, and below it
    cdef LeafRules rules
    cdef float draw_values[2]
    cdef float temperature
    cdef uint64_t key_salt  # mixed into the cache's keys, since priors depend on the temperature
    cdef int hand_planes
    cdef Node* forced  # the child of the root that the next playout takes, or NULL for PUCT's

    cdef void start_on(self, Game game, uint64_t playouts) noexcept
    cdef void configure(self, settings, Game game) except *
    cdef double value_of(self, Proof proof, int mover) noexcept nogil
    cdef Descent descend(self, Playout* playout) noexcept nogil
    cdef void finish(self, Playout* playout, double value) noexcept nogil
    cdef void settle(self, Playout* playout, Proof proof) noexcept nogil
    cdef void expand(self, Playout* playout, bint cached) noexcept nogil
    cdef uint64_t cache_key(self, Position* position) noexcept nogil
    cdef bint needs_network(self, Playout* playout, Position* position) noexcept nogil
    cdef void open_leaf(self, Batch batch) noexcept nogil
    cdef void gather_rows(self, Batch batch, int size, int at_once) noexcept nogil
    cdef Descent start_playouts(self, Batch batch, int wanted) noexcept nogil
    cdef bint read_row(self, Batch batch, int row) noexcept nogil
    cdef int apply_rows(self, Batch batch, int first, int end) noexcept nogil
    cdef void empty(self, Batch batch, int first_unused) noexcept nogil
