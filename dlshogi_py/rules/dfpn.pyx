"""Depth-first proof-number search for a mate by continuous checks.

Where a side needs all of its children, their numbers combine as the greatest plus one for each
of the others (Ueda et al.'s weak proof numbers). A sum would count transpositions many times.

Returning to a position on the path fails for the attacker, who would be giving perpetual check.
That says nothing about the same node on another path, so such a disproof is stored under a key
of the whole path, until the search backs up to where the cycle began.

Composers count no futile interposition: one that the checking piece can take, to mate as quickly
without using the piece that it took. Under their rules an interposition costs no ply. The attacker
may then take it, also for no ply, and give the piece back. Any other reply costs both plies.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from dlshogi_py.rules.bitboard cimport has, tables
from dlshogi_py.rules.core cimport (
    KING, MAX_MOVES, NO_MOVE, PAWN, Hand, Move, dropped_type, hand_count, hand_covers, hand_unit,
    is_drop, origin_of, target_of, unpromoted,
)
from dlshogi_py.rules.endings cimport occurrences
from dlshogi_py.rules.game cimport Game
from dlshogi_py.rules.movegen cimport checking_moves, is_checkmate, legal_moves
from dlshogi_py.rules.position cimport Position, State, do_move, key_of, undo_move
from dlshogi_py.rules.proofs cimport (
    ANY_LENGTH, BUCKET, NO_CYCLE, SOLVED, Entry, Finding, Table, look_up, record,
)

cdef enum:
    LONGEST = 511

MAX_PLIES = LONGEST
MIN_BYTES = 1 << 16


cdef struct Child:
    Finding found
    Move move
    int cost  # the plies that the move counts for


# One position on the current path.
cdef struct Step:
    uint64_t key  # of the board and the two hands added together
    uint64_t path_key
    Hand hand  # the attacker's
    bint interposed  # under composers' rules, the last move blocked a check


cdef inline int length_through(Child* child) noexcept nogil:
    if child.found.plies == ANY_LENGTH:
        return ANY_LENGTH
    return min(child.found.plies + child.cost, <int>LONGEST)


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    return word ^ word >> 29


cdef inline Hand hand_union(Hand a, Hand b) noexcept nogil:
    cdef Hand guards = 0x8080808080808080ULL
    cdef Hand a_is_more = ((((a | guards) - b) & guards) >> 7) * 255
    return a & a_is_more | b & ~a_is_more


cdef Hand needed_before(Position* position, Move move, Hand needed) noexcept nogil:
    """The hand that the attacker needs before `move`, to have `needed` after it."""
    if is_drop(move):
        return needed + hand_unit(dropped_type(move))
    cdef int taken = unpromoted(position.board[target_of(move)])
    return needed - hand_unit(taken) if hand_count(needed, taken) else needed


cdef inline bint can_be_blocked(Position* position) noexcept nogil:
    cdef int king = position.kings[position.side]
    return not (
        position.state.checkers.several()
        or tables.between[king][position.state.checkers.first()].empty()
    )


cdef Hand withheld(Position* position) noexcept nogil:
    """The pieces that a proof needs the attacker to hold, only so that the defender has none.

    With one of them, the defender could block this check.
    """
    cdef int defender = position.side
    cdef int piece_type
    cdef Hand kept = 0
    if not can_be_blocked(position):
        return 0
    for piece_type in range(PAWN, KING):
        if hand_count(position.hands[defender], piece_type) == 0:
            kept += hand_unit(piece_type) * hand_count(position.hands[defender ^ 1], piece_type)
    return kept


cdef bint was_interposition(Position* position) noexcept nogil:
    cdef State* state = position.state
    if state.previous == NULL or state.previous.checkers.empty():
        return False
    cdef int king = position.kings[position.side ^ 1]
    return has(tables.between[king][state.previous.checkers.first()], target_of(state.move))


cdef inline bint takes_interposed(Position* position, Move move) noexcept nogil:
    """After an interposition: whether the piece that gave the check captures it."""
    return (
        target_of(move) == target_of(position.state.move)
        and origin_of(move) == position.state.previous.checkers.first()
    )


@cython.final
cdef class Solver:
    cdef Table table
    cdef Position position
    cdef Child* children  # a stack: each node on the path owns a run of it
    cdef Step[LONGEST + 2] path
    cdef Move[MAX_MOVES] moves
    cdef int attacker
    cdef bint composed
    cdef uint64_t salt
    cdef uint64_t node_limit
    cdef readonly uint64_t nodes
    cdef Move root_move

    def __cinit__(self, uint64_t size):
        if size < MIN_BYTES:
            raise ValueError("the table is too small")
        self.table.buckets = min(size // (BUCKET * sizeof(Entry)), <uint64_t>1 << 31)
        self.table.entries = <Entry*>calloc(self.table.buckets * BUCKET, sizeof(Entry))
        self.children = <Child*>malloc((LONGEST + 1) * MAX_MOVES * sizeof(Child))
        if self.table.entries == NULL or self.children == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.table.entries)
        free(self.children)

    def clear(self):
        memset(self.table.entries, 0, self.table.buckets * BUCKET * sizeof(Entry))
        self.table.age = 0

    def next_problem(self):
        self.table.age += 1

    def solve(
        self, Game game not None, int plies, uint64_t nodes, bint composed=False,
        bint with_reply=False,
    ):
        cdef Finding found
        self.position = game.position
        self.attacker = game.position.side
        self.composed = composed
        self.salt = mix(self.attacker + 1 + 2 * composed)
        cdef bint interposed = composed and with_reply and was_interposition(&self.position)
        cdef int reply = with_reply and not interposed
        self.node_limit = self.nodes + max(nodes, <uint64_t>1)
        plies = min(plies - reply, <int>LONGEST)
        with nogil:
            # What repeats depends on the game so far, so that is part of every path.
            self.step_to(0, self.history_key(), interposed)
            found = self.search(0, plies, SOLVED, SOLVED, self.children)
        if found.proof == 0:
            return "mate", self.root_move, found.plies + reply
        if found.disproof == 0:
            return "none" if found.plies == ANY_LENGTH else "none_so_short", NO_MOVE, 0
        return "unknown", NO_MOVE, 0

    cdef uint64_t history_key(self) noexcept nogil:
        cdef State* state = self.position.state
        cdef uint64_t key = 0
        while state != NULL and self.position.state.repetitive:
            key = mix(key ^ state.board_key)
            state = state.previous
        return key

    cdef inline void step_to(self, int depth, uint64_t parent_key, bint interposed) noexcept nogil:
        cdef Position* position = &self.position
        cdef uint64_t salt = self.salt
        if interposed:  # which capture is free depends on the two pieces' squares
            salt += mix(
                1 + target_of(position.state.move) + 81 * position.state.previous.checkers.first()
            )
        self.path[depth] = Step(
            position.state.board_key ^ mix(position.hands[0] + position.hands[1] + salt) | 1,
            mix(parent_key + key_of(position) + self.composed) | 1,
            position.hands[self.attacker],
            interposed,
        )

    cdef inline int enter(self, int depth, Move move, State* state) noexcept nogil:
        """Make a move from the position at `depth`, and return its cost."""
        cdef Position* position = &self.position
        cdef bint gives_back = self.path[depth].interposed and takes_interposed(position, move)
        do_move(position, move, state)
        if gives_back:
            position.hands[self.attacker] -= hand_unit(unpromoted(state.captured))
            position.hands[self.attacker ^ 1] += hand_unit(unpromoted(state.captured))
        cdef bint interposed = self.composed and depth & 1 and was_interposition(position)
        self.step_to(depth + 1, self.path[depth].path_key, interposed)
        return 0 if gives_back or interposed else 1 + self.path[depth].interposed

    cdef inline void leave(self, int depth, int cost) noexcept nogil:
        """Take back the move that `enter` made from `depth`."""
        cdef Position* position = &self.position
        if cost == 0 and not depth & 1:
            position.hands[self.attacker] += hand_unit(unpromoted(position.state.captured))
            position.hands[self.attacker ^ 1] -= hand_unit(unpromoted(position.state.captured))
        undo_move(position)

    cdef Finding first_look(self, int depth, int plies) noexcept nogil:
        """What can be said of the position at `depth` without expanding it."""
        cdef Position* position = &self.position
        cdef Step* step = &self.path[depth]
        cdef int i
        if position.state.repetitive and occurrences(position) >= 4:
            return Finding(step.hand, SOLVED, 0, ANY_LENGTH, 0)
        for i in range(depth - 4, -1, -2):
            if self.path[i].key == step.key and hand_covers(self.path[i].hand, step.hand):
                return Finding(step.hand, SOLVED, 0, ANY_LENGTH, i + 1)
        if depth & 1 and is_checkmate(position):
            return Finding(withheld(position), 0, SOLVED, 0, NO_CYCLE)
        if depth & 1 and plies < 2 and not (self.composed and can_be_blocked(position)):
            return Finding(step.hand, SOLVED, 0, 1, NO_CYCLE)
        cdef Finding found = look_up(&self.table, step.key, step.hand, plies)
        cdef Finding on_this_path
        if found.proof and found.disproof and found.proof + found.disproof > 2:
            on_this_path = look_up(&self.table, step.path_key, step.hand, plies)
            if on_this_path.disproof == 0:
                return on_this_path
        return found

    cdef int expand(self, int depth, int plies, Child* children) noexcept nogil:
        cdef Position* position = &self.position
        cdef State state
        cdef Child* child
        cdef int i, count, cost
        if depth & 1:
            count = legal_moves(position, self.moves)
        else:
            count = checking_moves(position, self.moves)
        for i in range(count):
            child = &children[i]
            child.move, cost = self.moves[i], self.enter(depth, self.moves[i], &state)
            if cost > plies:  # that rules out only the one ply that is not enough for it
                child.found, child.cost = Finding(0, SOLVED, 0, 0, NO_CYCLE), 1
            else:
                child.found, child.cost = self.first_look(depth + 1, plies - cost), cost
            self.leave(depth, cost)
        return count

    cdef Finding search(
        self, int depth, int plies, uint32_t own_limit, uint32_t other_limit, Child* children
    ) noexcept nogil:
        """Work until the mover's number reaches `own_limit`, or the opponent's `other_limit`."""
        cdef bint attacking = not depth & 1
        cdef uint64_t started = self.nodes
        cdef uint32_t own, second, other, greatest, number
        cdef int i, undecided
        cdef Child* best = children
        cdef Finding found
        cdef State state
        if plies < (attacking and not self.path[depth].interposed) or depth == LONGEST:
            return Finding(self.path[depth].hand, SOLVED, 0, 0, NO_CYCLE)
        self.nodes += 1
        cdef int count = self.expand(depth, plies, children)
        while True:
            own = second = SOLVED
            greatest = undecided = 0
            for i in range(count):
                found = children[i].found
                number = found.proof if attacking else found.disproof
                if number < own:
                    best, own, second = &children[i], number, own
                else:
                    second = min(second, number)
                if number != SOLVED:
                    undecided += 1
                    greatest = max(greatest, found.disproof if attacking else found.proof)
            if own == 0 or undecided == 0:
                found = self.conclude(depth, children, count, (own == 0) == attacking)
                break
            other = min(greatest + undecided - 1, <uint32_t>SOLVED - 1)
            if own >= own_limit or other >= other_limit or self.nodes >= self.node_limit:
                found = Finding(self.path[depth].hand, own, other, 0, NO_CYCLE)
                if not attacking:
                    found.proof, found.disproof = other, own
                break
            self.enter(depth, best.move, &state)
            # Going a little past the second best saves switching back and forth.
            best.found = self.search(
                depth + 1, plies - best.cost, other_limit - (undecided - 1),
                min(own_limit, second + second // 4 + 1), children + count,
            )
            self.leave(depth, best.cost)
        self.store(depth, &found, self.nodes - started)
        return found

    cdef void store(self, int depth, Finding* found, uint64_t work) noexcept nogil:
        cdef Step* step = &self.path[depth]
        cdef Finding marker
        if found.cycle > depth:
            found.cycle = NO_CYCLE
            record(&self.table, step.key, step.hand, found, work)
            return
        record(&self.table, step.path_key, step.hand, found, work)
        # `first_look` tries the path's key only if the position's own numbers are not both 1.
        # So raise one of them, as a sign that there is more to find.
        marker = look_up(&self.table, step.key, step.hand, 0)
        if marker.proof + marker.disproof == 2:
            marker.proof = 2
            record(&self.table, step.key, step.hand, &marker, work)

    cdef Finding conclude(self, int depth, Child* children, int count, bint mates) noexcept nogil:
        if not mates:
            return self.disproof(depth, children, count)
        cdef Finding found = Finding(0, 0, SOLVED, 0, NO_CYCLE)
        cdef Child* best = NULL
        cdef int i
        if depth & 1:
            found.hand = withheld(&self.position)
            for i in range(count):
                found.hand = hand_union(found.hand, children[i].found.hand)
                found.plies = max(found.plies, length_through(&children[i]))
            return found
        for i in range(count):
            if children[i].found.proof == 0:
                if best == NULL or length_through(&children[i]) < length_through(best):
                    best = &children[i]
        found.hand = best.found.hand
        if best.cost:
            found.hand = needed_before(&self.position, best.move, found.hand)
        found.plies = length_through(best)
        self.root_move = best.move  # the last call is the root's, so its move stays
        return found

    cdef Finding disproof(self, int depth, Child* children, int count) noexcept nogil:
        cdef Finding found = Finding(self.path[depth].hand, SOLVED, 0, ANY_LENGTH, NO_CYCLE)
        cdef Finding* child
        cdef bint first = True
        cdef int i
        for i in range(count):
            child = &children[i].found
            if not depth & 1:  # every check must fail, so the weakest disproof sets the limits
                found.plies = min(found.plies, length_through(&children[i]))
                found.cycle = min(found.cycle, child.cycle)
            elif child.disproof == 0 and (first or child.cycle > found.cycle):
                found.plies, found.cycle, first = length_through(&children[i]), child.cycle, False
        return found
