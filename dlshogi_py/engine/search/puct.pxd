# dlshogi's selection rule, for which its models' constants are tuned. One thing differs: a playout
# in flight counts as a visit but not as a loss, which would push a batch onto poor moves.
from libc.math cimport logf, sqrtf
from libc.stdint cimport int64_t, uint32_t

from dlshogi_py.engine.search.cells cimport Branch, Chain, Pool
from dlshogi_py.engine.search.children cimport add_child, branch_at, next_child, next_edge
from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.node cimport (
    WIN, Edge, Node, Status, in_flight_of, prior_of, proof_of,
)
from dlshogi_py.engine.search.proof cimport DRAW, UNPROVEN
from dlshogi_py.rules.core cimport MAX_MOVES


cdef struct Puct:
    float c_init
    float c_base
    float fpu_reduction


cdef struct Choice:
    Node* child  # NULL for the best edge that has no child yet
    float value  # Q, or -1 until the first-play value is known
    float prior
    float started  # 1 + its visits, with those in flight
    float score
    int given  # visits of this descent


# The moves that are still open at one node.
cdef struct Choices:
    Node* last  # of all its children
    bint any_unproven
    float weight  # of exploration
    float first_play
    int count
    Choice moves[MAX_MOVES]


cdef inline Puct narrowed(Puct rule, bint at_root, float share) noexcept nogil:
    """dlshogi's constants suit long searches. A short one does better to stay with its best moves.

    `share` falls from 1 to 0 as the tree grows. The amounts come from `tune`, at 100 playouts.
    """
    rule.c_init *= 1 - share * (<float>0.7 if at_root else <float>0.35)
    rule.fpu_reduction *= 1 - share * <float>0.5
    return rule


cdef inline void add_untried(Pool* pool, Branch* head, Choices* choices) noexcept nogil:
    cdef Edge edge = next_edge(pool, head, choices.last)
    cdef float prior = prior_of(edge), value = choices.first_play
    if edge:
        choices.moves[choices.count] = Choice(
            NULL, value, prior, 1, value + choices.weight * prior, 0
        )
        choices.count += 1
        choices.any_unproven = True


cdef inline void score_moves(
    Pool* pool, Branch* head, const Puct* puct, int visits, Choices* choices
) noexcept nogil:
    cdef float one = 1  # a literal would make the sums double, and the divisions slow
    cdef float prior, started, explored = 0, passes = 0, unit = one / WIN
    cdef int64_t value_sum, won = 0
    cdef uint32_t child_visits, finished = 0
    cdef Status status
    cdef Choice* choice = choices.moves
    cdef Node* child = head.nodes
    cdef int i
    prefetch(branch_at(pool, head.next.load()))
    choices.any_unproven = False
    while child != NULL:
        status, child_visits = child.status.load(), child.visits.load()
        value_sum, prior = child.value_sum.load(), prior_of(child.edge.load())
        started = child_visits + in_flight_of(status)
        finished += child_visits
        won += value_sum
        passes += started
        explored += prior * started
        if proof_of(status) <= DRAW:
            choices.any_unproven |= proof_of(status) == UNPROVEN
            choice[0] = Choice(child, -one, prior, one + started, 0, 0)
            if child_visits:
                choice.value = unit * <float>value_sum / <float>child_visits
            choice += 1
        choices.last = child
        child = next_child(pool, child)
    choices.count = choice - choices.moves

    passes += <float>0.5 * (visits - 1)  # as for the middle one of this descent's visits
    choices.weight = puct.c_init + logf((passes + puct.c_base + one) / puct.c_base)
    choices.weight *= sqrtf(max(passes, one))
    cdef float mean = unit * <float>won / max(<float>finished, one)
    choices.first_play = max(mean - puct.fpu_reduction * sqrtf(explored), <float>0)
    for i in range(choices.count):
        choice = &choices.moves[i]
        choice.value = choice.value if choice.value >= 0 else choices.first_play
        choice.score = choice.value + choices.weight * choice.prior / choice.started
    add_untried(pool, head, choices)


cdef inline void share_visits(
    Pool* pool, Chain* chain, Branch* head, int visits, Choices* choices
) noexcept nogil:
    """Give each visit to the move with the best score, adding children as they are chosen.

    The best move takes at once all that it would get before the second passed it, as in lc0.
    """
    cdef Choice* best
    cdef float first, second, gap, lead
    cdef int i, taken
    while visits and choices.count:
        best, first, second = choices.moves, choices.moves[0].score, -1
        for i in range(1, choices.count):
            second = max(second, min(first, choices.moves[i].score))
            if choices.moves[i].score > first:
                best, first = &choices.moves[i], choices.moves[i].score
        taken = 1
        if best.child == NULL:
            best.child = add_child(pool, chain, head, choices.last)
            if best.child == NULL:  # there is no room
                choices.count -= 1
                continue
            choices.last = best.child
            if visits > 1:
                add_untried(pool, head, choices)
        elif visits > 1:
            gap = second - best.value
            lead = choices.weight * best.prior / gap - best.started if gap > 0 else visits
            taken += <int>min(max(lead, <float>0), <float>(visits - 1))
        visits -= taken
        best.given += taken
        best.started += taken
        best.score = best.value + choices.weight * best.prior / best.started
