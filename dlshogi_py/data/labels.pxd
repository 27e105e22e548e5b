# Writes an average of labels as hcpe3 has them: a win rate as a score, and a policy as visits.
from libc.math cimport copysign, fabs, log, rint
from libcpp.string cimport string

from dlshogi_py.rules.core cimport Move

cdef enum:
    MAX_SCORE = 30000
    ALL_VISITS = 65535


cdef inline double dlshogis_scale() noexcept nogil:
    return 756.0864962951762


cdef inline void append_u16(string* out, int value) except *:
    out.push_back(value & 255)
    out.push_back(value >> 8 & 255)


cdef inline int whole_score(double score) noexcept nogil:
    """Never 0, which would mean that there is none."""
    cdef int whole = <int>rint(score if fabs(score) < MAX_SCORE else copysign(MAX_SCORE, score))
    return whole if whole else 1


cdef inline int score_of_odds(double wins, double losses) noexcept nogil:
    if wins <= 0 or losses <= 0:
        return MAX_SCORE if wins > 0 else -MAX_SCORE
    return whole_score(dlshogis_scale() * log(wins / losses))


cdef inline void append_shares(
    string* out, int score, const Move* moves, const double* shares, int count
) except *:
    """A ply that plays the first of the likeliest moves. Some share must be above 0."""
    cdef int i, visits, best = 0, kept = 0
    cdef double total = 0
    for i in range(count):
        total += shares[i]
        best = i if shares[i] > shares[best] else best
    append_u16(out, moves[best])
    append_u16(out, score)
    cdef size_t at = out.size()
    append_u16(out, 0)
    for i in range(count):
        visits = 1 if count == 1 else <int>rint(ALL_VISITS * shares[i] / total)
        if visits:
            append_u16(out, moves[i])
            append_u16(out, visits)
            kept += 1
    out[0][at], out[0][at + 1] = kept & 255, kept >> 8
