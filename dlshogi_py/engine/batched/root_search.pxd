cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from dlshogi_py.engine.search.batch cimport Batch
from dlshogi_py.engine.search.node cimport Edge, Node
from dlshogi_py.engine.search.search cimport Search
from dlshogi_py.rules.core cimport Move
from dlshogi_py.engine.batched.gumbel cimport Halving


@cython.final
cdef class RootSearch:
    cdef readonly Search search
    cdef bint gumbel
    cdef int considered
    cdef double alpha, noise_share, early_stop

    cdef int next_look  # the playouts after which `has_settled` looks again
    cdef vector[double] last_shares  # of the root's visits, for each child, at the last look
    cdef bint active  # a search has begun, and has not been reported as over
    cdef bint prepared  # the root has had its noise
    cdef bint noisy
    cdef int playouts
    cdef uint64_t rng
    cdef Halving halving
    cdef vector[Move] moves  # the move of each of `halving`'s arms
    cdef vector[Node*] children  # the node of each arm that is considered
    cdef int last_arm  # that of the last playout, until its result is noted; else -1

    cdef bint play_out(self, Batch batch) noexcept nogil
    cdef bint has_settled(self) noexcept nogil
    cdef Node* best_child(self) noexcept nogil
    cdef int root_edges(self, Edge** edges) noexcept nogil
    cdef void add_dirichlet(self) noexcept nogil
    cdef void draw_arms(self) noexcept nogil
    cdef void note_last_arm(self) noexcept nogil
    cdef double win_rate(self, Node* child) noexcept nogil
    cdef tuple gumbel_result(self, double cutoff)
    cdef tuple puct_result(self, Node* best, double temperature, double cutoff)
    cdef Node* leader(self, Node* best, double cutoff, double* floor) noexcept
