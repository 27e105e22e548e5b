"""Checks every position and move of a binary file, and lets only the sound records through."""

from libc.stdint cimport uint8_t
from libcpp.vector cimport vector

from dlshogi_py.data.layouts cimport (
    CANDIDATE_SIZE, GAME_HEADER_SIZE, HCPE_SIZE, MAX_CANDIDATES, MOVE_SIZE, PSV_SIZE,
    from_yaneuraou, is_no_move, u16,
)
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp, read_packed_sfen
from dlshogi_py.rules.movegen cimport is_legal, legal_moves
from dlshogi_py.rules.position cimport Position, State, do_move


cdef inline bint listed(Move move, Move* moves, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if moves[i] == move:
            return True
    return False


cdef const char* record_fault(const uint8_t* data, int size) noexcept nogil:
    cdef Position position
    cdef State state
    cdef const char* fault
    if size == PSV_SIZE:
        fault = read_packed_sfen(data, &position, &state)
    else:
        fault = read_hcp(data, &position, &state)
    if fault != NULL or size == HCP_SIZE:
        return fault
    if not is_no_move(u16(data + 34)) and not is_legal(
        &position, from_yaneuraou(u16(data + 34)) if size == PSV_SIZE else u16(data + 34)
    ):
        return "its move is illegal"
    if size == PSV_SIZE and data[38] not in (255, 0, 1):
        return "its result is not -1, 0 or 1"
    if size == HCPE_SIZE and data[36] & 3 == 3:
        return "its result is not 0, 1 or 2"
    return NULL


cdef class Validator:
    cdef str kind
    cdef object reject
    cdef bytes rest
    cdef object offset  # of `rest` in the file
    cdef bint lost  # a damaged game hides where the next one starts
    cdef vector[State] states

    def __cinit__(self, str kind, reject):
        self.kind, self.reject, self.rest, self.offset = kind, reject, b"", 0

    def feed(self, bytes chunk not None):
        self.rest += chunk
        parts, used = self.games() if self.kind == "hcpe3" else self.records()
        self.rest, self.offset = self.rest[used:], self.offset + used
        return parts

    def finish(self):
        if self.rest and not self.lost:
            self.reject("cut_off", f"is cut off: the record at byte {self.offset} is incomplete")

    cdef tuple records(self):
        cdef int size = {"hcp": HCP_SIZE, "hcpe": HCPE_SIZE, "psv": PSV_SIZE}[self.kind]
        cdef const uint8_t* data = self.rest
        cdef const char* fault
        cdef Py_ssize_t start = 0, used = 0
        runs = []
        while used + size <= len(self.rest):
            fault = record_fault(data + used, size)
            if fault != NULL:
                self.refuse("record", used, fault)
                runs.append(self.rest[start:used])
                start = used + size
            used += size
        runs.append(self.rest[start:used])
        return [run for run in runs if run], used

    cdef tuple games(self):
        cdef const uint8_t* data = self.rest
        cdef const char* fault
        cdef Py_ssize_t size = 0, used = 0
        games = []
        while True:
            fault = self.game_fault(data + used, len(self.rest) - used, &size)
            if fault != NULL:
                if not self.lost:
                    self.refuse("game", used, fault)
                # Other bytes hardly ever pass for a legal game, so try each place in turn.
                self.lost = True
                used += 1
            elif size == 0:
                return games, used
            else:
                self.lost = False
                games.append(self.rest[used:used + size])
                used += size

    cdef void refuse(self, str what, Py_ssize_t at, const char* fault) except *:
        self.reject(
            "damaged", f"the {what} at byte {self.offset + at} is not {self.kind}: {fault.decode()}"
        )

    cdef const char* game_fault(
        self, const uint8_t* data, Py_ssize_t available, Py_ssize_t* size
    ) except? NULL:
        """Sets `size` to that of a sound game, or to 0 if the game is not all there."""
        cdef Position position
        cdef State first
        cdef Move[MAX_MOVES] moves
        cdef Py_ssize_t at = GAME_HEADER_SIZE
        cdef int ply, legal, count, _index
        cdef Move move
        size[0] = 0
        if available < at:
            return NULL
        cdef const char* fault = read_hcp(data, &position, &first)
        if fault != NULL:
            return fault
        if data[34] & 3 == 3:
            return "its result is not 0, 1 or 2"
        if self.lost and u16(data + 32) == 0:
            return "it has no move to vouch for it"
        self.states.resize(u16(data + 32))
        for ply in range(u16(data + 32)):
            if available < at + MOVE_SIZE:
                return NULL
            legal = legal_moves(&position, moves)
            move, count = u16(data + at), u16(data + at + 4)
            if not listed(move, moves, legal):
                return "a move played in it is illegal"
            if count > MAX_CANDIDATES:
                return "a move has more than 593 candidates"
            at += MOVE_SIZE
            for _index in range(count):
                if available < at + CANDIDATE_SIZE:
                    return NULL
                if not listed(u16(data + at), moves, legal):
                    return "a candidate move in it is illegal"
                at += CANDIDATE_SIZE
            do_move(&position, move, &self.states[ply])
        size[0] = at
        return NULL
