# Remembers positions that have no short mate. A slot holds one key, and the newest wins.
from libc.stdint cimport uint64_t
from libcpp.atomic cimport atomic

from dlshogi_py.rules.mate cimport Flag, short_mate
from dlshogi_py.rules.position cimport Position, key_of


cdef struct NoMates:
    atomic[uint64_t]* keys
    uint64_t size  # less than 2^32


cdef inline atomic[uint64_t]* slot_of(NoMates* table, Position* position) noexcept nogil:
    return table.keys + ((key_of(position) >> 32) * table.size >> 32)


cdef inline int plies_to_mate(
    NoMates* table, Position* position, int depth, Flag* halted
) noexcept nogil:
    """0 if there is no mate within `depth` plies, or the search was halted before one was found."""
    cdef atomic[uint64_t]* slot = slot_of(table, position)
    cdef uint64_t key = key_of(position) ^ depth
    if depth <= 0 or slot.load() == key:
        return 0
    cdef int plies = short_mate(position, depth, halted).plies
    # "No mate" is kept only if no repetition on this path could have spoilt one.
    if plies == 0 and not position.state.repetitive and not halted.load():
        slot.store(key)
    return plies
