"""Between hcpe3's games and the single positions of hcpe and PackedSfenValue.

The input must be sound: from a Validator, or from a game that has been replayed.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.layouts cimport (
    CANDIDATE_SIZE, GAME_HEADER_SIZE, HCPE_SIZE, MAX_GAME_MOVES, MOVE_SIZE, PSV_SIZE,
    UNKNOWN_RESULT, best_candidate, from_yaneuraou, is_no_move, points_for, put_u16, to_yaneuraou,
    u16,
)
from dlshogi_py.rules.hcp cimport (
    HCP_SIZE, read_hcp, read_packed_sfen, write_hcp, write_packed_sfen,
)
from dlshogi_py.rules.position cimport Position, State, do_move

MAX_MOVES_A_GAME = MAX_GAME_MOVES


cdef void psv_as_hcpe(const uint8_t* psv, uint8_t* hcpe) noexcept nogil:
    cdef Position position
    cdef State state
    read_packed_sfen(psv, &position, &state)
    write_hcp(&position, hcpe)
    put_u16(hcpe + 32, u16(psv + 32))
    put_u16(hcpe + 34, from_yaneuraou(u16(psv + 34)))
    hcpe[36] = 0 if psv[38] == 0 else 1 + (position.side ^ (psv[38] != 1))
    if psv[38] == 0 and psv[39] == UNKNOWN_RESULT:
        hcpe[36] = UNKNOWN_RESULT
    hcpe[37] = 0


def psv_to_hcpe(bytes records not None):
    cdef const uint8_t* data = records
    cdef Py_ssize_t i, count = len(records) // PSV_SIZE
    cdef string out = string(count * HCPE_SIZE, 0)
    for i in range(count):
        psv_as_hcpe(data + i * PSV_SIZE, <uint8_t*>&out[i * HCPE_SIZE])
    return <bytes>out


def game_positions(bytes game not None, bint psv, int first_number):
    cdef const uint8_t* data = game
    cdef const uint8_t* best
    cdef int move, ply, plies = u16(data + 32), result = data[34]
    cdef vector[State] states = vector[State](plies + 1)
    cdef Position position
    cdef uint8_t[PSV_SIZE] record
    cdef string out
    memset(record, 0, PSV_SIZE)
    read_hcp(data, &position, &states[0])
    data += GAME_HEADER_SIZE
    for ply in range(plies):
        best = best_candidate(data) if u16(data) else data
        move = 0 if best == NULL else u16(best)
        put_u16(&record[32], u16(data + 2))
        if psv:
            write_packed_sfen(&position, record)
            put_u16(&record[34], to_yaneuraou(move))
            put_u16(&record[36], min(first_number + ply, 65535) if first_number else 0)
            record[38] = <uint8_t>(points_for(position.side, result & 3) - 1)
            record[39] = 0 if result & 3 else result & UNKNOWN_RESULT
        else:
            write_hcp(&position, record)
            put_u16(&record[34], move)
            record[36] = result
        if best != NULL:
            out.append(<char*>record, PSV_SIZE if psv else HCPE_SIZE)
        if u16(data):
            do_move(&position, u16(data), &states[ply + 1])
        data += MOVE_SIZE + CANDIDATE_SIZE * u16(data + 4)
    return <bytes>out


cdef class Chain:
    cdef bint psv
    cdef string game
    cdef int plies, first_number
    cdef uint8_t[HCP_SIZE] expected

    def __cinit__(self, bint psv):
        self.psv = psv

    def feed(self, bytes records not None):
        cdef const uint8_t* data = records
        cdef int number = 0, size = PSV_SIZE if self.psv else HCPE_SIZE
        cdef uint8_t[HCPE_SIZE] hcpe
        cdef Py_ssize_t i
        games = []
        for i in range(len(records) // size):
            if self.psv:
                psv_as_hcpe(data + i * size, hcpe)
                number = u16(data + i * size + 36)
            else:
                memcpy(hcpe, data + i * size, size)
            if self.plies and not self.continued_by(hcpe, number):
                games += self.finish()
            self.add(hcpe, number)
        return games

    def finish(self):
        if self.plies == 0:
            return []
        put_u16(<uint8_t*>&self.game[32], self.plies)
        self.plies = 0
        return [(<bytes>self.game, self.first_number)]

    cdef bint continued_by(self, const uint8_t* hcpe, int number) noexcept:
        return (
            self.plies < MAX_GAME_MOVES
            and not is_no_move(u16(hcpe + 34))
            and memcmp(hcpe, self.expected, HCP_SIZE) == 0
            and hcpe[36] == <uint8_t>self.game[34]
            and number == (self.first_number + self.plies if self.first_number else 0)
        )

    cdef void add(self, const uint8_t* hcpe, int number) except *:
        cdef Position position
        cdef State[2] states
        cdef int move = 0 if is_no_move(u16(hcpe + 34)) else u16(hcpe + 34)
        cdef uint8_t[MOVE_SIZE + CANDIDATE_SIZE] ply
        if self.plies == 0:
            self.game.assign(<const char*>hcpe, GAME_HEADER_SIZE)
            self.game[34], self.game[35], self.first_number = hcpe[36], 0, number
        put_u16(&ply[0], move)
        put_u16(&ply[2], u16(hcpe + 32))
        put_u16(&ply[4], move != 0)
        put_u16(&ply[6], move)
        put_u16(&ply[8], 1)
        self.game.append(<char*>ply, sizeof(ply) if move else <size_t>MOVE_SIZE)
        self.plies += 1
        memset(self.expected, 0, HCP_SIZE)
        if move:
            read_hcp(hcpe, &position, &states[0])
            do_move(&position, move, &states[1])
            write_hcp(&position, self.expected)


def moves_and_scores(bytes plies not None):
    cdef const uint8_t* data = plies
    cdef Py_ssize_t at = 0
    moves, scores = [], []
    while at + MOVE_SIZE <= len(plies):
        moves.append(u16(data + at))
        scores.append(<short>u16(data + at + 2))
        at += MOVE_SIZE + CANDIDATE_SIZE * u16(data + at + 4)
    return moves, scores


def chosen_moves(bytes plies not None):
    cdef const uint8_t* data = plies
    cdef Py_ssize_t at = 0
    chosen = []
    while at + MOVE_SIZE <= len(plies):
        chosen.append(best_candidate(data + at) == data + at)
        at += MOVE_SIZE + CANDIDATE_SIZE * u16(data + at + 4)
    return chosen
