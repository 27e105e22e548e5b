"""An evaluator's slot, with the playouts that wait on its rows."""

cimport cython
from libc.stdlib cimport free, malloc

from dlshogi_py.engine.search.tree cimport MAX_DEPTH
from dlshogi_py.rules.features cimport LABEL_COUNT, PACKED_SIZE


@cython.final
cdef class Batch:
    def __cinit__(self, slot):
        self.packed, self.value = slot.packed, slot.value
        self.policy, self.half_logits = slot.policy.view("uint8"), slot.policy.dtype == "float16"
        self.capacity = len(self.value)
        if not (
            len(self.packed) == len(self.policy) == self.capacity > 0
            and self.packed.shape[1] == PACKED_SIZE and slot.policy.shape[1] == LABEL_COUNT
            and (self.half_logits or slot.policy.dtype == "float32")
        ):
            raise ValueError("the slot's buffers do not match")
        # Room for every row's playout, and as many collisions, to reach the greatest depth.
        self.step_capacity = 2 * self.capacity * (MAX_DEPTH + 1)
        self.rows = <Row*>malloc(self.capacity * sizeof(Row))
        self.steps = <Step*>malloc(self.step_capacity * sizeof(Step))
        if self.rows == NULL or self.steps == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.rows)
        free(self.steps)
