"""A position with its history, for Python. Pieces and moves are numbers; board.py adds text."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t, uint64_t

from dlshogi_py.rules cimport endings, movegen
from dlshogi_py.rules.core cimport (
    BLACK, KING, MAX_MOVES, NO_SQUARE, PAWN, SQUARES, WHITE, hand_count, hand_unit,
)
from dlshogi_py.rules.features cimport PACKED_SIZE, checked_planes, move_label, pack_features
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp, write_hcp
from dlshogi_py.rules.mate cimport Mate, short_mate
from dlshogi_py.rules.position cimport complete, do_move, in_check, key_of, undo_move

from dlshogi_py.util.errors import UserError

MAX_PLIES = 10_000
MAX_DEPTH = 63  # each ply of a search takes 2 KB of the C stack


cdef uint64_t count_leaves(Position* position, int depth) noexcept nogil:
    cdef Move[MAX_MOVES] moves
    cdef State state
    cdef uint64_t leaves = 0
    cdef int i
    if depth <= 0:
        return 1
    cdef int count = movegen.legal_moves(position, moves)
    if depth == 1:
        return count
    for i in range(count):
        do_move(position, moves[i], &state)
        leaves += count_leaves(position, depth - 1)
        undo_move(position)
    return leaves


cdef uint64_t count_leaves_interruptibly(Position* position, int depth) except? 0:
    cdef Move[MAX_MOVES] moves
    cdef State state
    cdef uint64_t leaves = 0
    cdef int i
    PyErr_CheckSignals()
    if depth <= 3:
        return count_leaves(position, depth)
    for i in range(movegen.legal_moves(position, moves)):
        do_move(position, moves[i], &state)
        leaves += count_leaves_interruptibly(position, depth - 1)
        undo_move(position)
    return leaves


cdef int checked_depth(depth) except -1:
    if not 0 <= depth <= MAX_DEPTH:
        raise UserError(f"the depth must be from 0 to {MAX_DEPTH}, not {depth}")
    return depth


cdef list as_list(Move* moves, int count):
    return [moves[i] for i in range(count)]


def hcp_setup(bytes hcp not None):
    cdef Position position
    cdef State state
    if len(hcp) != HCP_SIZE:
        raise UserError(f"an hcp has 32 bytes, not {len(hcp)}")
    cdef const char* fault = read_hcp(hcp, &position, &state)
    if fault != NULL:
        raise UserError(f"not a valid hcp: {fault.decode()}")
    return setup_of(&position)


cdef tuple setup_of(Position* position):
    hands = bytes([
        hand_count(position.hands[color], piece_type)
        for color in range(2) for piece_type in range(PAWN, KING)
    ])
    return <bytes>position.board[:SQUARES], hands, position.side, position.move_number


cdef class Game:
    def __cinit__(self, bytes board not None, bytes hands not None, bint side, int move_number):
        cdef int i
        if len(board) != SQUARES or len(hands) != 14:
            raise ValueError("a setup has 81 squares and 14 hand counts")
        for i in range(SQUARES):
            self.position.board[i] = board[i]
        for i in range(14):
            self.position.hands[i // 7] += hand_unit(PAWN + i % 7) * <uint8_t>hands[i]
        self.position.side = side
        self.position.move_number = move_number
        self.states.resize(1)
        cdef const char* fault = complete(&self.position, &self.states.back())
        if fault != NULL:
            raise UserError(fault.decode())

    cpdef Game copy(self):
        cdef Game twin = Game(*self.start())
        cdef size_t i
        for i in range(1, self.states.size()):
            twin.states.push_back(self.states[i])
            twin.states[i].previous = &twin.states[i - 1]
        twin.position = self.position
        twin.position.state = &twin.states.back()
        return twin

    def setup(self):
        return setup_of(&self.position)

    def start(self):
        cdef Position position = self.position
        while position.state.previous != NULL:
            undo_move(&position)
        return setup_of(&position)

    def history(self):
        return [self.states[i].move for i in range(1, self.states.size())]

    @property
    def side(self):
        return self.position.side

    @property
    def move_number(self):
        return self.position.move_number

    @property
    def key(self):
        return key_of(&self.position)

    def in_check(self):
        return in_check(&self.position)

    def legal_moves(self):
        cdef Move[MAX_MOVES] moves
        return as_list(moves, movegen.legal_moves(&self.position, moves))

    def useful_moves(self):
        cdef Move[MAX_MOVES] moves
        return as_list(moves, movegen.useful_moves(&self.position, moves))

    def checking_moves(self):
        cdef Move[MAX_MOVES] moves
        return as_list(moves, movegen.checking_moves(&self.position, moves))

    def useful_move_count(self):
        cdef Move[MAX_MOVES] moves
        return movegen.useful_moves(&self.position, moves)

    def is_legal(self, Move move):
        return movegen.is_legal(&self.position, move)

    cdef void play(self, Move move) except *:
        if self.states.size() > MAX_PLIES:
            raise UserError(f"a game is limited to {MAX_PLIES} moves")
        self.states.resize(self.states.size() + 1)
        do_move(&self.position, move, &self.states.back())
        endings.note_a_third_time(&self.position)

    def push(self, Move move):
        if not movegen.is_legal(&self.position, move):
            raise UserError("illegal move")
        self.play(move)

    def pop(self):
        if self.states.size() == 1:
            raise UserError("there is no move to take back")
        cdef Move move = self.position.state.move
        undo_move(&self.position)
        self.states.pop_back()
        return move

    def fourfold(self):
        return (None, "draw", "win", "loss")[<int>endings.fourfold(&self.position)]

    def without_fouls(self, moves):
        cdef Position position = self.position
        return [
            move for move in moves
            if not (
                position.state.repetitive and self.is_legal(move)
                and endings.loses_by_checks(&position, move)
            )
        ]

    def can_declare(self, int points):
        return endings.can_declare(&self.position, points)

    def completed_try(self):
        return endings.completed_try(&self.position)

    def short_mate(self, depth):
        cdef Position position = self.position
        cdef Mate mate = short_mate(&position, checked_depth(depth), NULL)
        return (mate.move, mate.plies) if mate.plies else None

    def perft(self, depth):
        cdef Position position = self.position
        return count_leaves_interruptibly(&position, checked_depth(depth))

    def packed_features(self, int hand_planes, int max_moves=0):
        cdef uint8_t[PACKED_SIZE] packed
        pack_features(&self.position, checked_planes(hand_planes), max_moves, packed)
        return <bytes>packed[:PACKED_SIZE]

    def label(self, Move move):
        if not movegen.is_legal(&self.position, move):
            raise UserError("illegal move")
        return move_label(move, self.position.side)

    def hcp(self):
        cdef uint8_t[HCP_SIZE] hcp
        if self.position.kings[BLACK] == NO_SQUARE or self.position.kings[WHITE] == NO_SQUARE:
            raise UserError("hcp cannot hold a position with one king")
        write_hcp(&self.position, hcp)
        return <bytes>hcp[:HCP_SIZE]
