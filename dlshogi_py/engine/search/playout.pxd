# The record of a batch's descents, and carrying their results back up.
#
# A descent takes many visits down at once, so its record is a tree, with one Step for each node.
# Results are summed on the way up, and each node is written once however many visits it had.
from libc.stdint cimport int64_t, uint32_t

from dlshogi_py.engine.search.cells cimport Pool
from dlshogi_py.engine.search.children cimport branch_of, first_child, next_child
from dlshogi_py.engine.search.node cimport WIN, Node, Status, proof_of, with_proof
from dlshogi_py.engine.search.proof cimport DRAW, UNPROVEN, Proof, loses, one_ply_before, wins

cdef enum:
    REPETITION_SHARE = 5  # a move that repeats a position of the game loses 1/5 of its lead


cdef struct Step:
    Node* node
    Step* parent  # NULL at the root
    uint32_t in_flight  # what this descent has added to the node's
    # Results that have yet to be added to the node.
    uint32_t visits
    int64_t value_sum
    bint repeated  # see REPEATED


cdef inline void enter(Step* step, Node* node, Step* parent, uint32_t visits) noexcept nogil:
    step[0] = Step(node, parent, visits, 0, 0, False)
    node.status.fetch_add(visits)


cdef inline void record(Step* step, uint32_t visits, double value) noexcept nogil:
    """`value` is for the side that moved to the step's node."""
    step.visits += visits
    step.value_sum += visits * <int64_t>(value * WIN)


cdef inline void back_up(Step* step, uint32_t still_in_flight) noexcept nogil:
    """Add the step's results to its node, and hand them to its parent's step."""
    cdef Node* node = step.node
    cdef int64_t lead = step.value_sum - <int64_t>step.visits * (WIN // 2)
    if step.repeated and lead > 0:  # or the side that is ahead would as soon shuffle as go on
        step.value_sum -= lead // REPETITION_SHARE
    if step.visits:
        node.value_sum.fetch_add(step.value_sum)
        node.visits.fetch_add(step.visits)
        if step.parent != NULL:
            step.parent.visits += step.visits
            step.parent.value_sum += <int64_t>step.visits * WIN - step.value_sum
        step.visits, step.value_sum = 0, 0
    # This comes last: once a node has no visit in flight, what is below it may be pruned.
    if step.in_flight != still_in_flight:
        node.status.fetch_sub(step.in_flight - still_in_flight)
        step.in_flight = still_in_flight


cdef inline Proof longest_defeat(Pool* pool, Node* node) noexcept nogil:
    """The proof that every move from a BRANCH loses, or UNPROVEN."""
    cdef Proof proof, longest = UNPROVEN
    cdef Node* child = first_child(pool, node)
    if child == NULL or branch_of(child).untried.load():
        return UNPROVEN
    while child != NULL:
        proof = proof_of(child.status.load())
        if not wins(proof):
            return UNPROVEN
        longest = max(longest, proof)
        child = next_child(pool, child)
    return one_ply_before(longest)


cdef inline bint set_proof(Node* node, Proof proof) noexcept nogil:
    """False if it has a proof already, unless this is a quicker win."""
    cdef Status status = node.status.load()
    while proof_of(status) == UNPROVEN or (
        wins(proof_of(status)) and wins(proof) and proof < proof_of(status)
    ):
        if node.status.compare_exchange_weak(status, with_proof(status, proof)):
            return True
    return False


cdef inline void spread_proof(Pool* pool, Step* step, Proof proof) noexcept nogil:
    """Prove the step's node, and each ancestor that follows from it. The root stays open."""
    while proof != UNPROVEN and step.parent != NULL and set_proof(step.node, proof):
        if proof == DRAW:
            break
        step = step.parent
        proof = one_ply_before(proof) if loses(proof) else longest_defeat(pool, step.node)
