from libcpp.atomic cimport atomic

from dlshogi_py.rules.core cimport Move
from dlshogi_py.rules.position cimport Position

ctypedef atomic[bint] Flag


cdef struct Mate:
    Move move
    int plies  # 0 when there is no mate


cdef Move mate_in_one(Position* position) noexcept nogil
# The shortest mate by continuous checks in at most `depth` plies. `halted` may be NULL. Once
# another thread sets it, the search ends at once: a mate is still true then, but may be missed.
cdef Mate short_mate(Position* position, int depth, Flag* halted) noexcept nogil
