"""Goes through rows that are sorted by position, and deals with those that are equal."""

from libc.math cimport exp
from libc.stdint cimport int16_t, uint8_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport upper_bound
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.labels cimport (
    MAX_SCORE, append_shares, dlshogis_scale, score_of_odds, whole_score,
)
from dlshogi_py.data.layouts cimport (
    MOVE_SIZE, NO_POINTS, UNKNOWN_RESULT, WIN_RATE_SCORES, best_candidate, points_for,
)
from dlshogi_py.data.records cimport Candidate
from dlshogi_py.data.rows cimport FOR_TESTS, RECURS, Row, after, end_of, first_of, size_of
from dlshogi_py.rules.core cimport Move
from dlshogi_py.rules.hcp cimport HCP_SIZE


cdef inline int rank_of(const Row* row) noexcept:
    """Of equal positions only those of the highest rank count, as in a trainer."""
    if best_candidate(<const uint8_t*>&row.move) == NULL:
        return 0
    return 1 if row.marks & RECURS else 2


cdef class Average:
    """Of the labels of one position."""

    cdef string first  # row, whose header becomes that of the average
    cdef uint64_t count
    cdef bint disagree, on_known_scale, scores_differ
    cdef int score
    cdef double wins, losses
    cdef vector[Move] moves
    cdef vector[double] shares

    cdef void begin(self, const Row* row) except *:
        self.first.assign(<const char*>row, size_of(row))
        self.count = self.score = 0
        self.wins = self.losses = 0
        self.disagree, self.on_known_scale, self.scores_differ = False, True, False
        self.moves.clear()
        self.shares.clear()

    cdef void add(self, const Row* row, double scale) except *:
        """A `scale` of 0 is not known, and is taken for dlshogi's."""
        cdef Row* merged = <Row*>&self.first[0]
        self.count += 1
        if points_for(0, merged.result) == NO_POINTS:
            merged.result = row.result
        elif points_for(0, row.result) != NO_POINTS:
            self.disagree |= row.result & 3 != merged.result & 3
            merged.result &= row.result  # the ending's flags stay only if all have them
        if (merged.opponent ^ row.opponent) & ~WIN_RATE_SCORES:
            merged.opponent = 0
        if not merged.move_number or 0 < row.move_number < merged.move_number:
            merged.move_number = row.move_number
        if row.score:
            self.on_known_scale &= scale != 0
            self.add_score(row.score, scale or dlshogis_scale())
        self.add_policy(<const Candidate*>(row + 1), row.count)

    cdef void add_score(self, int score, double scale) noexcept:
        if abs(score) >= MAX_SCORE:  # a mate's is the same on any scale
            scale = dlshogis_scale()
        cdef double odds = exp(max(-40.0, min(score / scale, 40.0)))
        # Both are summed, since a win rate near 1 has too few digits to give its score back.
        self.wins += odds / (1 + odds)
        self.losses += 1 / (1 + odds)
        if abs(score) < MAX_SCORE:
            score = whole_score(score * dlshogis_scale() / scale)
        self.scores_differ |= self.score != 0 and self.score != score
        self.score = score

    cdef void add_policy(self, const Candidate* candidates, int count) except *:
        cdef double total = 0
        cdef size_t at
        cdef int i
        for i in range(count):
            total += candidates[i].visits
        for i in range(count if total else 0):
            at = 0
            while at < self.moves.size() and self.moves[at] != candidates[i].move:
                at += 1
            if at == self.moves.size():
                self.moves.push_back(candidates[i].move)
                self.shares.push_back(0)
            self.shares[at] += candidates[i].visits / total

    cdef void write(self, string* out) except *:
        cdef Row* merged = <Row*>&self.first[0]
        cdef int score = score_of_odds(self.wins, self.losses) if self.scores_differ else self.score
        merged.score = <int16_t>score
        if self.disagree:
            merged.result = UNKNOWN_RESULT
        if score:
            merged.opponent &= ~WIN_RATE_SCORES
            merged.opponent |= WIN_RATE_SCORES if self.on_known_scale else 0
        if self.count == 1 or self.moves.empty():
            out.append(self.first)
        else:
            out.append(self.first.data(), sizeof(Row) - MOVE_SIZE)
            append_shares(out, score, self.moves.data(), self.shares.data(), self.moves.size())


cdef class Merger:
    cdef bint merges, begun
    cdef vector[uint64_t] ends
    cdef vector[double] scales
    cdef Average average
    cdef uint8_t[HCP_SIZE] hcp
    cdef int side, rank
    cdef uint64_t place
    cdef readonly uint64_t different, merged, in_training

    def __cinit__(self, bint merges, ends=(), scales=()):
        self.merges, self.ends, self.scales, self.average = merges, ends, scales, Average()
        if self.ends.size() != self.scales.size():
            raise ValueError("each source needs a scale")

    def feed(self, bytes rows not None):
        cdef const Row* row = first_of(rows)
        cdef const Row* end = end_of(rows)
        cdef bint is_new
        cdef string out
        while row < end:
            is_new = not self.different or memcmp(row.hcp, self.hcp, HCP_SIZE) != 0
            if is_new:
                self.write(&out)
                memcpy(self.hcp, row.hcp, HCP_SIZE)
                self.side, self.rank, self.place = row.marks & FOR_TESTS, -1, row.place
                self.different += 1
            if row.marks & FOR_TESTS != self.side:
                self.in_training += 1
            elif self.merges:
                self.merged += not is_new
                self.add(row)
            else:
                out.append(<const char*>row, size_of(row))
            row = after(row)
        return <bytes>out

    def finish(self):
        cdef string out
        self.write(&out)
        return <bytes>out

    cdef void add(self, const Row* row) except *:
        cdef int rank = rank_of(row)
        if rank > self.rank:
            self.average.begin(row)
            self.rank, self.begun = rank, True
        if rank == self.rank:
            self.average.add(row, self.scale_of(row))

    cdef double scale_of(self, const Row* row) noexcept:
        if row.opponent & WIN_RATE_SCORES:
            return dlshogis_scale()
        cdef size_t source = (
            upper_bound(self.ends.begin(), self.ends.end(), <uint64_t>row.place) - self.ends.begin()
        )
        return self.scales[source] if source < self.scales.size() else 0

    cdef void write(self, string* out) except *:
        if self.begun:
            (<Row*>&self.average.first[0]).place = self.place
            self.average.write(out)
            self.begun = False
