cimport cython
from libc.stdint cimport uint8_t

from dlshogi_py.engine.search.cache cimport Evaluation
from dlshogi_py.engine.search.node cimport Prior
from dlshogi_py.engine.search.playout cimport Step, back_up
from dlshogi_py.rules.core cimport MAX_MOVES, Move


# A position that waits for the network.
cdef struct Row:
    Step* step  # NULL if it is prefetched, and only goes to the cache
    int side  # to move
    Evaluation evaluation
    Move moves[MAX_MOVES]
    Prior priors[MAX_MOVES]


@cython.final
cdef class Batch:
    cdef uint8_t[:, ::1] packed
    cdef uint8_t[:, ::1] policy  # the bytes of each row's logits, for `logit_at`
    cdef bint half_logits  # whether they are FP16, as a GPU sends them, and not FP32
    cdef float[::1] value
    cdef readonly int capacity
    cdef readonly int count  # rows that wait for the network
    cdef Row* rows
    cdef Step* steps  # each comes after its parent
    cdef int step_count, step_capacity

    cdef inline void back_up_from(self, int first_step) noexcept nogil:
        """Back up those steps' results, and take back all their visits in flight."""
        while self.step_count > first_step:
            self.step_count -= 1
            if self.steps[self.step_count].in_flight:
                back_up(&self.steps[self.step_count], 0)
