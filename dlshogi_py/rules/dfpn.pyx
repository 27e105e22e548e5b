"""Depth-first proof-number search for a mate by continuous checks.

Returning to a position on the path fails for the attacker, who would be giving perpetual check.
That says nothing about the same node on another path, so such a disproof is stored under a key
of the whole path, until the search backs up to where the cycle began. Cycles can also inflate the
numbers for ever, so a node with an open child that was first met higher up may pass its limits
(Kishimoto's threshold controlling).

With `composed`, an interposition costs no ply. The checking piece may then take it, also for no
ply, and give the piece back. Any other check costs both plies, as does taking and keeping it. No
mate is shorter by composers' rules than by this count; engine/mate_lengths.py has those rules.
"""

cimport cython
from libc.stdint cimport int16_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc

from dlshogi_py.rules.bitboard cimport has, tables
from dlshogi_py.rules.core cimport (
    MAX_MOVES, NO_MOVE, Hand, Move, dropped_type, hand_covers, hand_unit, is_drop, origin_of,
    target_of, unpromoted,
)
from dlshogi_py.rules.endings cimport occurrences
from dlshogi_py.rules.game cimport Game
from dlshogi_py.rules.mate cimport mate_in_one
from dlshogi_py.rules.movegen cimport checking_moves, legal_moves
from dlshogi_py.rules.position cimport (
    THIRD_TIME, Position, State, board_key_after, do_move, undo_move,
)
from dlshogi_py.rules.proof_order cimport LARGE, UNIT, combined, guess, may_wait, waits_for
from dlshogi_py.rules.proof_pieces cimport (
    all_pieces, any_hand, hand_before, hand_intersection, hand_union, leaving_one_to_drop,
    with_no_new_type, withheld,
)
from dlshogi_py.rules.proofs cimport (
    ANY_LENGTH, FIRST_SIZE, NO_CYCLE, SOLVED, Entry, Finding, Table, is_open, look_up, record,
    resize,
)

cdef enum:
    LONGEST = 511

MAX_PLIES = LONGEST
MIN_BYTES = FIRST_SIZE * sizeof(Entry)


# One position of the search.
cdef struct Step:
    uint64_t key  # of the board, without the hands
    uint64_t path_key
    Hand hand  # the attacker's
    bint interposed  # under composers' rules, the last move blocked a check


cdef struct Child:
    Finding found
    Move move
    int16_t waits_for  # the child that is to be settled first, or -1
    uint8_t cost  # the plies that the move counts for
    uint8_t seen  # whether `found` is filled in


cdef inline int length_through(Child* child) noexcept nogil:
    if child.found.plies == ANY_LENGTH:
        return ANY_LENGTH
    return min(child.found.plies + child.cost, <int>LONGEST)


cdef inline bint is_settled(Child* child) noexcept nogil:
    return child.seen and not is_open(&child.found)


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    return word ^ word >> 29


cdef inline bint interposes(Position* position, Move reply) noexcept nogil:
    cdef int king = position.kings[position.side]
    return has(tables.between[king][position.state.checkers.first()], target_of(reply))


cdef inline bint takes_interposed(Position* position, Move move) noexcept nogil:
    """After an interposition: whether the piece that gave the check captures it."""
    return (
        target_of(move) == target_of(position.state.move)
        and origin_of(move) == position.state.previous.checkers.first()
    )


cdef inline int like_move(Position* position, Child* children, int index, int depth) noexcept nogil:
    """The earlier child that this one waits for, or -1."""
    cdef int i
    for i in range(index - 1 if may_wait(position, children[index].move) else -1, -1, -1):
        if waits_for(children[index].move, children[i].move, depth):
            return i
    return -1


@cython.final
cdef class Solver:
    cdef Table table
    cdef Position position
    cdef Child* children  # a stack: each node on the path owns a run of it
    cdef Step[LONGEST + 2] path
    cdef Move[MAX_MOVES] moves
    cdef int attacker
    cdef bint composed
    cdef bint exact_hands  # no position stands in for another
    cdef bint past_limits  # threshold controlling is under way
    cdef uint64_t salt
    cdef uint64_t node_limit
    cdef readonly uint64_t nodes
    cdef Move root_move

    def __cinit__(self, uint64_t size):
        if size < MIN_BYTES:
            raise ValueError("the table is too small")
        self.table.most = min(size // sizeof(Entry), <uint64_t>1 << 30)
        # Two more for each ply, as the captures of an interposed piece come twice.
        self.children = <Child*>malloc((LONGEST + 1) * (MAX_MOVES + 2) * sizeof(Child))
        if self.children == NULL:
            raise MemoryError
        self.clear()

    def __dealloc__(self):
        free(self.table.entries)
        free(self.children)

    def clear(self):
        if not resize(&self.table, FIRST_SIZE, False):
            raise MemoryError
        self.table.age = self.table.draws = 0

    def next_problem(self):
        self.table.age += 1

    def solve(self, Game game not None, int plies, uint64_t nodes, bint composed=False):
        cdef Finding found
        self.position = game.position
        self.attacker, self.composed = game.position.side, composed
        self.node_limit = self.nodes + max(nodes, <uint64_t>1)
        plies = min(plies, <int>LONGEST)
        with nogil:
            self.begin()
            found = self.solve_root(plies)
        if found.proof == 0:
            return "mate", self.root_move, found.plies
        if found.disproof == 0:
            return "none" if found.plies == ANY_LENGTH else "none_so_short", NO_MOVE, 0
        return "unknown", NO_MOVE, 0

    cdef void begin(self) noexcept nogil:
        cdef State* state = self.position.state
        self.salt = mix(all_pieces(&self.position) + self.attacker + 1 + 2 * self.composed)
        # A position that has stood three times ends the game if it comes again. What is found
        # then holds only for games with the same such positions, and only for the very same hand.
        self.exact_hands = state.repetitive
        while state != NULL and state.repetitive:
            if state.repetitive & THIRD_TIME:
                self.salt = mix(self.salt ^ state.board_key ^ state.hand_key)
            state = state.previous
        state = self.position.state
        self.path[0] = self.step_of(0, state.board_key, state.hand, 0)
        self.past_limits = False

    cdef Finding solve_root(self, int plies) noexcept nogil:
        cdef Finding found = Finding(self.path[0].hand, UNIT, UNIT, ANY_LENGTH, NO_CYCLE)
        self.root_move = self.try_mate_in_one(0, plies, &found)
        if self.root_move:
            return found
        return self.search(0, plies, SOLVED, SOLVED, self.children)

    cdef inline Step step_of(
        self, uint64_t parent_key, uint64_t board_key, Hand hand, int interposition
    ) noexcept nogil:
        """`interposition` names the two pieces' squares, which decide the capture that is free."""
        cdef uint64_t key = board_key ^ self.salt ^ mix(interposition)
        if self.exact_hands:
            key = mix(key + hand)
        return Step(key | 1, mix(parent_key + key + hand) | 1, hand, interposition != 0)

    cdef inline void step_to(self, int depth, Child* child) noexcept nogil:
        """Fill in the path one further, with no need to make the move."""
        cdef Position* position = &self.position
        cdef Move move = child.move
        cdef Hand hand = self.path[depth].hand
        cdef int interposition = 0, taken = position.board[target_of(move)]
        if depth & 1:
            if child.cost == 0:
                interposition = 1 + target_of(move) + 81 * position.state.checkers.first()
        elif is_drop(move):
            hand -= hand_unit(dropped_type(move))
        elif taken and child.cost:
            hand += hand_unit(unpromoted(taken))
        self.path[depth + 1] = self.step_of(
            self.path[depth].path_key, board_key_after(position, move), hand, interposition
        )

    cdef inline void enter(self, int depth, Child* child, State* state) noexcept nogil:
        cdef Position* position = &self.position
        do_move(position, child.move, state)
        if child.cost == 0 and not depth & 1:
            position.hands[self.attacker] -= hand_unit(unpromoted(state.captured))
            position.hands[self.attacker ^ 1] += hand_unit(unpromoted(state.captured))

    cdef inline void leave(self, int depth, Child* child) noexcept nogil:
        cdef Position* position = &self.position
        if child.cost == 0 and not depth & 1:
            position.hands[self.attacker] += hand_unit(unpromoted(position.state.captured))
            position.hands[self.attacker ^ 1] -= hand_unit(unpromoted(position.state.captured))
        undo_move(position)

    cdef Move try_mate_in_one(self, int depth, int plies, Finding* found) noexcept nogil:
        cdef Position* position = &self.position
        cdef State state
        cdef int cost = 1 + self.path[depth].interposed
        cdef Move move = mate_in_one(position) if cost <= plies else <Move>NO_MOVE
        cdef Hand needed
        if move:
            do_move(position, move, &state)
            needed = withheld(position)
            undo_move(position)
            found[0] = Finding(hand_before(position, move, needed), 0, SOLVED, cost, NO_CYCLE)
        return move

    cdef void first_look(self, int depth, int plies, Child* child) noexcept nogil:
        """What can be said of a child of the position at `depth`, without expanding it."""
        cdef Position* position = &self.position
        cdef Step* step = &self.path[depth + 1]
        cdef Finding* found = &child.found
        cdef Finding on_this_path
        cdef State state
        cdef int i
        child.seen = True
        if child.cost > plies:  # that rules out only the one ply that is not enough for it
            child.found, child.cost = Finding(any_hand(), SOLVED, 0, 0, NO_CYCLE), 1
            return
        plies -= child.cost
        self.step_to(depth, child)
        for i in range(depth - 3, -1, -2):
            if self.path[i].key == step.key and hand_covers(self.path[i].hand, step.hand):
                found[0] = Finding(step.hand, SOLVED, 0, ANY_LENGTH, i + 1)
                return
        if self.exact_hands:
            do_move(position, child.move, &state)
            i = occurrences(position)
            undo_move(position)
            if i >= 4:
                found[0] = Finding(step.hand, SOLVED, 0, ANY_LENGTH, NO_CYCLE)
                return
        found[0] = Finding(step.hand, UNIT, UNIT, ANY_LENGTH, NO_CYCLE)
        look_up(&self.table, step.key, plies, found)
        if not is_open(found):
            return
        if found.cycle == 0:
            on_this_path = Finding(step.hand, UNIT, UNIT, ANY_LENGTH, NO_CYCLE)
            look_up(&self.table, step.path_key, plies, &on_this_path)
            if on_this_path.disproof == 0:
                found[0] = on_this_path
                return
        if found.plies == ANY_LENGTH:
            guess(position, child.move, not depth & 1, found)
        if depth & 1 and (found.plies == ANY_LENGTH or plies < 3):
            do_move(position, child.move, &state)
            if self.try_mate_in_one(depth + 1, plies, found):
                # Taking an interposed piece may be quicker still, which the table must not hide.
                if not step.interposed:
                    record(&self.table, step.key, step.hand, found, 0)
            elif plies < 3 and not self.composed:
                found[0] = Finding(step.hand, SOLVED, 0, 2 if plies else 0, NO_CYCLE)
            undo_move(position)

    cdef int expand(self, int depth, Child* children) noexcept nogil:
        cdef Position* position = &self.position
        cdef Child* child
        cdef Move move
        cdef bint interposed = self.path[depth].interposed
        cdef int i, count = 0
        cdef int moves = (
            legal_moves(position, self.moves) if depth & 1 else checking_moves(position, self.moves)
        )
        for i in range(moves):
            move = self.moves[i]
            if interposed and takes_interposed(position, move):
                child = &children[count]
                child.move, child.waits_for, child.cost, child.seen = move, -1, 0, False
                count += 1
            child = &children[count]
            child.move, child.cost, child.seen = move, 1 + interposed, False
            if self.composed and depth & 1 and interposes(position, move):
                child.cost = 0
            child.waits_for = like_move(position, children, count, depth)
            count += 1
        return count

    cdef Finding search(
        self, int depth, int plies, uint32_t own_limit, uint32_t other_limit, Child* children
    ) noexcept nogil:
        """Work until the mover's number reaches `own_limit`, or the opponent's `other_limit`."""
        cdef bint attacking = not depth & 1, has_old_child
        cdef uint64_t started = self.nodes, total, other
        cdef uint32_t own, second, greatest, number
        cdef int i, undecided
        cdef Child* best = children
        cdef Child* child
        cdef Finding found
        cdef State state
        if plies < (attacking and not self.path[depth].interposed) or depth == LONGEST:
            return Finding(any_hand(), SOLVED, 0, 0, NO_CYCLE)
        self.nodes += 1
        cdef int count = self.expand(depth, children)
        while True:
            own = second = SOLVED
            total = greatest = undecided = 0
            has_old_child = False
            for i in range(count):
                child = &children[i]
                if not child.seen:
                    if child.waits_for >= 0 and not is_settled(&children[child.waits_for]):
                        continue
                    self.first_look(depth, plies, child)
                number = child.found.proof if attacking else child.found.disproof
                if number < own:
                    best, own, second = child, number, own
                    if own == 0 and not attacking:
                        break
                else:
                    second = min(second, number)
                if number != SOLVED:
                    undecided += 1
                    number = child.found.disproof if attacking else child.found.proof
                    greatest, total = max(greatest, number), total + number
                    has_old_child |= child.found.plies <= depth
            if own == 0 or undecided == 0:
                found = self.conclude(depth, children, count, (own == 0) == attacking)
                break
            other = min(combined(total, greatest, undecided), <uint32_t>SOLVED - 1)
            has_old_child &= own + other >= LARGE
            if self.nodes == started + 1 and (has_old_child or self.past_limits):
                self.past_limits = True
                own_limit = max(own_limit, own + 1)
                other_limit = max(other_limit, <uint32_t>other + 1)
            if own >= own_limit or other >= other_limit or self.nodes >= self.node_limit:
                found = Finding(self.path[depth].hand, own, other, depth, NO_CYCLE)
                if not attacking:
                    found.proof, found.disproof = other, own
                break
            if best.found.plies == ANY_LENGTH:  # a new position is the progress that was wanted
                self.past_limits = False
            number = best.found.disproof if attacking else best.found.proof
            self.step_to(depth, best)
            self.enter(depth, best, &state)
            # Going a little past the second best saves switching back and forth.
            best.found = self.search(
                depth + 1, plies - best.cost,
                other_limit - other + number,
                min(<uint64_t>own_limit, <uint64_t>second + second // 16 + 1), children + count,
            )
            self.leave(depth, best)
            self.past_limits = False
        self.store(depth, &found, self.nodes - started)
        return found

    cdef void store(self, int depth, Finding* found, uint64_t work) noexcept nogil:
        cdef Step* step = &self.path[depth]
        if found.cycle > depth:
            found.cycle = NO_CYCLE
            record(&self.table, step.key, step.hand, found, work)
            return
        record(&self.table, step.path_key, step.hand, found, work)
        # `first_look` tries the path's key only where the position's own entry says so.
        cdef Finding marker = Finding(step.hand, UNIT, UNIT, depth, NO_CYCLE)
        look_up(&self.table, step.key, 0, &marker)
        if not is_open(&marker):
            marker = Finding(step.hand, UNIT, UNIT, depth, NO_CYCLE)
        marker.cycle = 0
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
            if children[i].seen and children[i].found.proof == 0:
                if best == NULL or length_through(&children[i]) < length_through(best):
                    best = &children[i]
        found.hand = best.found.hand
        if best.cost:
            found.hand = hand_before(&self.position, best.move, found.hand)
        found.plies = length_through(best)
        self.root_move = best.move  # the last call is the root's, so its move stays
        return found

    cdef Finding disproof(self, int depth, Child* children, int count) noexcept nogil:
        cdef Position* position = &self.position
        cdef Finding found = Finding(with_no_new_type(position), SOLVED, 0, ANY_LENGTH, NO_CYCLE)
        cdef Child* child
        cdef Hand allowed
        cdef bint first = True
        cdef int i
        for i in range(count):
            child = &children[i]
            allowed = child.found.hand
            if not depth & 1:  # every check must fail, so the weakest disproof sets the limits
                allowed = hand_before(position, child.move, allowed) if child.cost else allowed
                found.hand = hand_intersection(found.hand, allowed)
                found.plies = min(found.plies, length_through(child))
                found.cycle = min(found.cycle, child.found.cycle)
            elif child.seen and child.found.disproof == 0:
                if first or child.found.cycle > found.cycle:
                    found.hand = leaving_one_to_drop(position, child.move)
                    found.hand, first = hand_intersection(allowed, found.hand), False
                    found.plies, found.cycle = length_through(child), child.found.cycle
        return found
