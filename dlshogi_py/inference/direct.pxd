cdef class DirectRunner:
    cdef void evaluate(self, int count) noexcept nogil
