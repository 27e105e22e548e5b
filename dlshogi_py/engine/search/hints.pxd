cdef extern from "hints.h" nogil:
    void prefetch(const void* address)
    void prefer_large_pages(void* block, size_t size)
