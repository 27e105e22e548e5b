"""The seam for a back end that a search can call from compiled code, without the GIL."""


cdef class DirectRunner:
    def __cinit__(self, *_):
        if type(self) is DirectRunner:
            raise TypeError("DirectRunner is abstract")

    cdef void evaluate(self, int count) noexcept nogil:
        """Compute the first `count` rows of its slot."""
