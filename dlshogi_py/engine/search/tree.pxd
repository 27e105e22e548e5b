from libc.stdint cimport uint8_t, uint32_t, uint64_t

from dlshogi_py.engine.search.cells cimport Pool
from dlshogi_py.engine.search.lock cimport SpinLock
from dlshogi_py.engine.search.node cimport Node
from dlshogi_py.rules.core cimport Move

cdef enum:
    MAX_DEPTH = 256


# A depth-first walk that prunes, and can be paused after any step.
cdef struct Sweep:
    uint32_t threshold  # subtrees with this many visits or fewer go
    uint64_t freed
    int depth  # 0 between walks
    uint32_t cells[MAX_DEPTH + 1]
    uint8_t places[MAX_DEPTH + 1]


cdef struct Tree:
    Pool pool
    # Its holder frees and prunes, or reads the tree while nothing is freed. A search thread only
    # tries it, and never waits: its own visits in flight keep its nodes from being pruned.
    SpinLock pruning
    uint32_t garbage  # Branches whose subtrees wait to be freed
    Sweep sweep
    Node root


# These two take a time that does not depend on the tree's size. No playout may be in flight.
cdef void clear(Tree* tree) noexcept nogil
cdef void advance(Tree* tree, Move move) noexcept nogil
# After `advance`. A return to what is now the root, or is behind it, no longer ends a line.
cdef void forget_cycles(Tree* tree) noexcept nogil
# Frees and prunes enough for that many playouts, unless another thread is doing so.
cdef void tidy(Tree* tree, int playouts) noexcept nogil
