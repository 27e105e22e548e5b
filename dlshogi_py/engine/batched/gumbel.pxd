# The root rule of "Policy improvement by planning with Gumbel" (Danihelka et al., 2022).
from libcpp.vector cimport vector


# A move at the root.
cdef struct Arm:
    double logit
    double gumbel
    double value  # its win rate, once it has a visit
    int visits


cdef class Halving:
    cdef vector[Arm] arms  # by falling logit + gumbel, so those that are considered come first
    cdef double root_value
    cdef int playouts, considered
    cdef int left  # arms that are still in the running
    cdef int rounds_left  # in this phase; a round gives each of those one visit
    cdef int rounds_done  # an arm with just this many visits is due one in this round
    cdef int turn  # visits made in this round

    cdef void start(self, double root_value, int playouts, int considered) noexcept nogil
    cdef void begin_phase(self) noexcept nogil
    cdef int next_arm(self) noexcept nogil
    cdef int most_visits(self) noexcept nogil
    cdef int best_with(self, int visits) noexcept nogil
    cdef int winner(self, const double* policy, double cutoff) noexcept nogil
    cdef void improve(self, double* policy) noexcept nogil
