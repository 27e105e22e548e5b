"""Turns stored positions into the network's packed input and its targets, without the GIL."""

from libc.math cimport NAN, expf, powf
from libc.stdint cimport int16_t, int64_t, uint8_t
from libc.string cimport memset
from libcpp.algorithm cimport upper_bound
from libcpp.vector cimport vector

from dlshogi_py.data.layouts cimport NO_POINTS
from dlshogi_py.data.records cimport LEVEL, POINTS, WIN_RATE, Candidate, Sample
from dlshogi_py.rules.core cimport (
    MAX_MOVES, SQUARES, Move, mirror_move, mirror_square, origin_of, target_of,
)
from dlshogi_py.rules.features cimport (
    LABEL_COUNT, PACKED_SIZE, checked_planes, move_label, pack_features,
)
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp
from dlshogi_py.rules.movegen cimport useful_moves
from dlshogi_py.rules.position cimport Position, State, complete

from dlshogi_py.util.errors import UserError


cdef struct Part:
    const Sample* samples
    const Candidate* candidates
    size_t candidate_count
    float scale
    float win_rate_scale
    bint has_results


cdef void mirror(Position* position) noexcept nogil:
    cdef int square, other
    for square in range(36):
        other = mirror_square(square)
        position.board[square], position.board[other] = (
            position.board[other], position.board[square]
        )
    complete(position, position.state)


cdef bint find_labels(
    const Candidate* candidates, int count, int side, bint mirrored, int16_t* labels
) noexcept nogil:
    cdef Move move
    cdef int i
    for i in range(count):
        move = candidates[i].move
        if move >> 15 or target_of(move) >= SQUARES or origin_of(move) >= 88:
            return False
        labels[i] = move_label(mirror_move(move) if mirrored else move, side)
        if labels[i] >= LABEL_COUNT:
            return False
    return True


cdef bint share_visits(
    const Candidate* candidates, int count, float temperature, float* shares
) noexcept nogil:
    cdef float total = 0
    cdef int i, best = 0
    for i in range(count):
        if candidates[i].visits > candidates[best].visits:
            best = i
    if count == 0 or candidates[best].visits == 0:
        return False
    for i in range(count):
        if temperature == 1:
            shares[i] = candidates[i].visits
        elif temperature == 0:
            shares[i] = i == best
        else:
            shares[i] = powf(<float>candidates[i].visits / candidates[best].visits, 1 / temperature)
        total += shares[i]
    for i in range(count):
        shares[i] /= total
    return True


cdef class Decoder:
    cdef list owners  # keeps the memory alive
    cdef vector[Part] parts
    cdef vector[int64_t] starts  # of each part, and last the total
    cdef int hand_planes
    cdef float temperature

    def __cinit__(self, parts, scales, int hand_planes, float temperature):
        cdef const uint8_t[::1] samples, candidates
        self.owners, self.temperature = [], temperature
        self.hand_planes = checked_planes(hand_planes)
        self.starts.push_back(0)
        for part, scale in zip(parts, scales, strict=True):
            samples, candidates = part.positions.view("u1"), part.candidates.view("u1")
            if len(samples) and len(candidates):
                self.owners.append(part)
                self.parts.push_back(Part(
                    <const Sample*>&samples[0], <const Candidate*>&candidates[0],
                    len(candidates) // sizeof(Candidate), scale.scores, scale.win_rates,
                    scale.has_results,
                ))
                self.starts.push_back(self.starts.back() + len(samples) // sizeof(Sample))

    def decode(
        self, const int64_t[::1] indices, const uint8_t[::1] mirrored, batch,
        int16_t[:, ::1] legal=None,
    ):
        cdef Move[MAX_MOVES] moves
        cdef int i, count, points
        cdef float scale
        cdef uint8_t[:, ::1] packed = batch.packed
        cdef int16_t[:, ::1] labels = batch.labels
        cdef float[:, ::1] shares = batch.shares
        cdef float[::1] result = batch.result, value = batch.value
        cdef Py_ssize_t row, which, width = labels.shape[1]
        cdef const Part* part
        cdef const Sample* sample
        cdef Position position
        cdef State state
        if not (
            len(mirrored) == len(packed) == len(labels) == len(shares) == len(indices)
            and len(result) == len(value) == len(indices)
            and packed.shape[1] == PACKED_SIZE and shares.shape[1] == width > 0
            and (legal is None or len(legal) == len(indices))
        ):
            raise ValueError("the buffers do not match the batch")
        with nogil:
            for row in range(len(indices)):
                if not 0 <= indices[row] < self.starts.back():
                    raise IndexError("no such sample")
                which = upper_bound(
                    self.starts.begin(), self.starts.end(), indices[row]
                ) - self.starts.begin() - 1
                part = &self.parts[which]
                sample = part.samples + (indices[row] - self.starts[which])
                memset(&labels[row, 0], 0, width * sizeof(int16_t))
                memset(&shares[row, 0], 0, width * sizeof(float))
                if (
                    sample.first >= part.candidate_count
                    or sample.count > min(<size_t>width, part.candidate_count - sample.first)
                    or read_hcp(sample.hcp, &position, &state) != NULL
                    or not find_labels(
                        part.candidates + sample.first, sample.count, position.side,
                        mirrored[row], &labels[row, 0],
                    )
                    or not share_visits(
                        part.candidates + sample.first, sample.count, self.temperature,
                        &shares[row, 0],
                    )
                ):
                    raise ValueError("a sample is damaged")
                if mirrored[row]:
                    mirror(&position)
                position.move_number = sample.move_number
                pack_features(&position, self.hand_planes, 0, &packed[row, 0])
                if legal is not None:
                    count = useful_moves(&position, moves)
                    for i in range(legal.shape[1]):
                        legal[row, i] = move_label(moves[i], position.side) if i < count else -1
                points = sample.marks & POINTS if part.has_results else <int>NO_POINTS
                result[row] = value[row] = NAN if points == NO_POINTS else points / <float>2
                if sample.score or sample.marks & LEVEL:
                    scale = part.win_rate_scale if sample.marks & WIN_RATE else part.scale
                    value[row] = 1 / (1 + expf(min(-sample.score / scale, <float>80)))


def pack_hcps(
    const uint8_t[:, ::1] hcps, const int[::1] move_numbers, int hand_planes, uint8_t[:, ::1] packed
):
    cdef Py_ssize_t row
    cdef Position position
    cdef State state
    cdef const char* fault
    checked_planes(hand_planes)
    if not (
        len(hcps) == len(move_numbers) == len(packed)
        and hcps.shape[1] == HCP_SIZE and packed.shape[1] == PACKED_SIZE
    ):
        raise ValueError("the buffers do not match the batch")
    for row in range(len(hcps)):
        fault = read_hcp(&hcps[row, 0], &position, &state)
        if fault != NULL:
            raise UserError(f"position {row + 1} is not a valid hcp: {fault.decode()}")
        position.move_number = move_numbers[row]
        pack_features(&position, hand_planes, 0, &packed[row, 0])
