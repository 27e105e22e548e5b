"""Turns sound hcpe records and hcpe3 games into samples and their candidates."""

from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

from dlshogi_py.data.layouts cimport (
    CANDIDATE_SIZE, GAME_HEADER_SIZE, HCPE_SIZE, MOVE_SIZE, WIN_RATE_SCORES, is_no_move, points_for,
    u16,
)
from dlshogi_py.rules.core cimport Move, hand_covers
from dlshogi_py.rules.endings cimport DRAWN, UNDECIDED, Verdict, recurrence
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp, write_hcp
from dlshogi_py.rules.position cimport Position, State, do_move


cdef class Collector:
    cdef vector[Sample] samples
    cdef vector[Candidate] candidates
    cdef vector[State] states
    cdef uint8_t[HCP_SIZE] expected  # the position that would continue the last hcpe record's game

    cdef void add_hcpe(self, const uint8_t* data) except *:
        cdef Sample sample
        cdef Position position
        cdef State[2] states
        memcpy(sample.hcp, data, HCP_SIZE)
        sample.first = self.candidates.size()
        sample.count = not is_no_move(u16(data + 34))
        sample.score = <int16_t>u16(data + 32)
        sample.marks = points_for(data[0] & 1, data[36])
        sample.marks |= FIRST_OF_GAME if memcmp(data, self.expected, HCP_SIZE) else 0
        sample.move_number = 0
        self.samples.push_back(sample)
        memset(self.expected, 0, HCP_SIZE)
        if sample.count:
            self.candidates.push_back(Candidate(u16(data + 34), 1))
            read_hcp(data, &position, &states[0])
            do_move(&position, u16(data + 34), &states[1])
            write_hcp(&position, self.expected)

    cdef void add_game(self, const uint8_t* data, int first_number, level_plies) except *:
        cdef Position position
        cdef Sample sample
        cdef int plies = u16(data + 32)
        cdef int result = data[34]
        cdef int marks = FIRST_OF_GAME | (WIN_RATE if data[35] & WIN_RATE_SCORES else 0)
        cdef int ply, visits, _index
        cdef Move move
        self.states.resize(plies + 1)
        read_hcp(data, &position, &self.states[0])
        data += GAME_HEADER_SIZE
        for ply in range(plies):
            move = u16(data)
            write_hcp(&position, sample.hcp)
            sample.first = self.candidates.size()
            sample.count = u16(data + 4)
            sample.score = <int16_t>u16(data + 2)
            sample.marks = marks | points_for(position.side, result)
            sample.marks |= LEVEL if level_plies and ply in level_plies else 0
            sample.move_number = min(first_number + ply, 65535)
            data += MOVE_SIZE
            visits = 0
            for _index in range(sample.count):
                self.candidates.push_back(Candidate(u16(data), u16(data + 2)))
                visits += u16(data + 2)
                data += CANDIDATE_SIZE
            do_move(&position, move, &self.states[ply + 1])
            if visits > 0 and teaches(&position):
                self.samples.push_back(sample)
                marks &= ~FIRST_OF_GAME
            else:
                self.candidates.resize(sample.first)

    cdef tuple result(self):
        return (
            (<char*>self.samples.data())[:self.samples.size() * sizeof(Sample)],
            (<char*>self.candidates.data())[:self.candidates.size() * sizeof(Candidate)],
        )


cdef bint teaches(Position* position) noexcept nogil:
    """dlshogi drops a move into a recurrence, unless it is one by perpetual check."""
    cdef Verdict verdict = recurrence(position)
    return verdict == UNDECIDED or by_perpetual_check(position, verdict)


cdef bint by_perpetual_check(Position* position, Verdict verdict) noexcept nogil:
    cdef State* now = position.state
    cdef State* state = now.previous
    if verdict == DRAWN:
        return False
    # Back to the position that gave the verdict: hands that cannot be compared give none.
    while state.board_key != now.board_key or not (
        hand_covers(now.hand, state.hand) or hand_covers(state.hand, now.hand)
    ):
        state = state.previous
    return state.hand == now.hand


def hcpe_samples(bytes records not None):
    cdef Collector collector = Collector()
    cdef const uint8_t* data = records
    cdef Py_ssize_t i
    for i in range(len(records) // HCPE_SIZE):
        collector.add_hcpe(data + i * HCPE_SIZE)
    return collector.result()


def game_samples(games):
    cdef Collector collector = Collector()
    for game, number, level_plies in games:
        collector.add_game(<bytes?>game, min(number, 65535), level_plies)
    return collector.result()
