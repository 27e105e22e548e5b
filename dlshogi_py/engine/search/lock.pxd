# Take one of these only without the GIL, or a thread that spins would stall all of Python.
cdef extern from "lock.h" nogil:
    cdef cppclass SpinLock:
        bint try_acquire()
        void acquire()
        void release()
        double restart_timer()
