cimport cython
from libc.stdint cimport uint8_t

from dlshogi_py.engine.search.playout cimport Playout
from dlshogi_py.engine.search.tree cimport Node


@cython.final
cdef class Batch:
    cdef uint8_t[:, ::1] packed
    cdef float[:, ::1] policy
    cdef float[::1] value
    cdef readonly int capacity
    cdef readonly int count  # rows that wait for the network
    cdef Playout* playouts  # one a row
    # The paths of descents that met a pending node, end to end. Their virtual visits steer the
    # rest of the batch elsewhere.
    cdef Node** collided
    cdef int collided_nodes
    cdef int collisions
