"""Cuts sound hcpe3 games into rows, and writes rows in the formats of positions."""

from libc.stdlib cimport abs
from libc.string cimport memcmp, memset
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.labels cimport append_u16
from dlshogi_py.data.layouts cimport (
    GAME_HEADER_SIZE, MOVE_SIZE, UNKNOWN_RESULT, WIN_RATE_SCORES, best_candidate, points_for, u16,
)
from dlshogi_py.data.records cimport WIN_RATE, teaches
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp, write_hcp
from dlshogi_py.rules.movegen cimport is_checkmate
from dlshogi_py.rules.position cimport Position, State, do_move

from dlshogi_py.data.record import FIRST_HCP

cdef enum:
    FULL = 1 << 20  # bytes
    IS_TARGET = 16  # among a label's marks


cdef enum Form:
    BARE, GAMES, HCPE, PSV


cdef enum Reason:
    NO_NUMBER, NUMBER, NO_SCORE, SCORE, NO_TARGET, NO_MOVE, KEPT


_FORMS = {
    ".hcp": BARE, ".usi": BARE, ".sfen": BARE, ".hcpe3": GAMES, ".hcpe": HCPE, ".psv": PSV,
    ".bin": PSV,
}
_REASONS = ("no_move_number", "move_number", "no_score", "score", "no_target", "no_move")
TARGET = IS_TARGET


cdef packed struct Label:
    int16_t score
    uint8_t marks


cdef class Cutter:
    cdef Form[2] forms
    cdef int from_move, to_move, max_score
    cdef bytes first_hcp
    cdef uint64_t place
    cdef uint64_t[KEPT + 1] counts
    cdef vector[State] states
    cdef string rows
    cdef vector[Label] labels

    def __cinit__(self, suffixes, int from_move=0, int to_move=0, int max_score=0):
        self.forms[0], self.forms[1] = _FORMS[suffixes[0]], _FORMS[suffixes[len(suffixes) - 1]]
        self.from_move, self.to_move, self.max_score = from_move, to_move, max_score
        self.first_hcp = FIRST_HCP

    def add(
        self, bytes game not None, int first_number, str kind, bint for_tests=False,
        bint with_last=False,
    ):
        cdef const uint8_t* data = game
        cdef const uint8_t* best
        cdef int ply, plies = u16(data + 32), counted_from = first_number
        cdef bint is_whole = kind not in ("hcpe", "psv", "cache", "hcp")
        cdef Form form = self.forms[for_tests]
        cdef Position position
        cdef Row row
        if not first_number and memcmp(data, <const char*>self.first_hcp, HCP_SIZE) == 0:
            counted_from = 1
            first_number = form == BARE
        elif not first_number and is_whole and plies > 1:
            counted_from = 1
        memset(&row, 0, sizeof(Row))
        row.plies, row.result, row.opponent = 1, data[34], data[35]
        if form == HCPE and kind != "hcpe":  # other programs take that byte as it stands
            row.result &= 3 if row.result & 3 else UNKNOWN_RESULT
        self.states.resize(plies + 1)
        read_hcp(data, &position, &self.states[0])
        data += GAME_HEADER_SIZE
        for ply in range(plies + 1):
            row.marks = FOR_TESTS if for_tests else 0
            row.move_number = min(first_number + ply, 65535) if first_number else 0
            if ply < plies:
                row.move, row.score, row.count = u16(data), <int16_t>u16(data + 2), u16(data + 4)
                best = best_candidate(data)
            elif plies == 0 or (with_last and form == BARE and not is_checkmate(&position)):
                row.move = row.score = row.count = 0
                best = NULL
            else:
                break
            write_hcp(&position, row.hcp)
            if row.move:
                do_move(&position, row.move, &self.states[ply + 1])
                if is_whole and not teaches(&position):
                    row.marks |= RECURS
            self.label(&row, best != NULL and not row.marks & RECURS)
            if self.keeps(&row, form, counted_from + ply if counted_from else 0, best, plies):
                self.append(row, data, form)
            if ply < plies:
                data += MOVE_SIZE + CANDIDATE_SIZE * row.count
        return self.rows.size() >= FULL or self.labels.size() * sizeof(Row) >= FULL

    cdef void label(self, Row* row, bint is_target) except *:
        cdef int marks = points_for(row.hcp[0] & 1, row.result) | (IS_TARGET if is_target else 0)
        marks |= WIN_RATE if row.opponent & WIN_RATE_SCORES else 0
        self.labels.push_back(Label(row.score, marks))
        row.place = self.place
        self.place += 1

    cdef bint keeps(
        self, const Row* row, Form form, int number, const uint8_t* best, int plies
    ) noexcept:
        cdef Reason reason = KEPT
        if (self.from_move or self.to_move) and not number:
            reason = NO_NUMBER
        elif number < self.from_move or (self.to_move and number > self.to_move):
            reason = NUMBER
        elif self.max_score and not row.score:
            reason = NO_SCORE
        elif self.max_score and abs(row.score) > self.max_score:
            reason = SCORE
        elif form != BARE and not row.move and (form == GAMES or plies == 0):
            reason = NO_MOVE
        elif form in (HCPE, PSV) and row.move and best == NULL:
            reason = NO_TARGET
        self.counts[<int>reason] += 1
        return reason == KEPT

    cdef void append(self, Row row, const uint8_t* ply, Form form) except *:
        if form == BARE:
            row.count = 0
        self.rows.append(<const char*>&row, sizeof(Row))
        if row.count:
            self.rows.append(<const char*>ply + MOVE_SIZE, CANDIDATE_SIZE * row.count)

    def take(self):
        taken = <bytes>self.rows, (<char*>self.labels.data())[:self.labels.size() * sizeof(Label)]
        self.rows.clear()
        self.labels.clear()
        return taken

    @property
    def left_out(self):
        return {name: self.counts[i] for i, name in enumerate(_REASONS) if self.counts[i]}


def bare_row(bytes name not None):
    cdef Row row
    if len(name) != HCP_SIZE:
        raise ValueError("a row's name has the size of an hcp")
    memset(&row, 0, sizeof(Row))
    row.hcp = name
    return (<const char*>&row)[:sizeof(Row)]


def encode(bytes rows not None, bint for_tests, str suffix, other):
    cdef const Row* row = first_of(rows)
    cdef const Row* end = end_of(rows)
    cdef const uint8_t* best
    cdef bint is_hcp = suffix == ".hcp"
    cdef Form form = _FORMS[suffix]
    cdef string out
    cdef size_t before, game_size
    cdef vector[int] sizes
    while row < end:
        if row.marks & FOR_TESTS == for_tests:
            before, game_size = out.size(), <const uint8_t*>after(row) - row.hcp
            if is_hcp:
                out.append(<const char*>row.hcp, HCP_SIZE)
            elif form == HCPE:
                best = best_candidate(<const uint8_t*>&row.move)
                out.append(<const char*>row.hcp, HCP_SIZE)
                append_u16(&out, row.score)
                append_u16(&out, 0 if best == NULL else u16(best))
                append_u16(&out, row.result)
            elif form == GAMES and row.marks & RECURS:
                out.append(<const char*>row.hcp, GAME_HEADER_SIZE + MOVE_SIZE - 2)
                append_u16(&out, 0)
            elif form == GAMES:
                out.append(<const char*>row.hcp, game_size)
            else:
                out.append(<string>other((<const char*>row.hcp)[:game_size], row.move_number))
            sizes.push_back(out.size() - before)
        row = after(row)
    return <bytes>out, sizes


def first_rows(bytes rows not None, uint64_t wanted):
    cdef const Row* row = first_of(rows)
    cdef const Row* end = end_of(rows)
    cdef uint64_t taken = 0
    while row < end and taken < wanted:
        taken += not row.marks & FOR_TESTS
        row = after(row)
    return rows[:<const char*>row - <const char*>rows], taken
