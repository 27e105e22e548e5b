# dlshogi's selection rule, for which its models' constants are tuned. One thing differs: a playout
# in flight counts as a visit but not as a loss, which would push a batch onto poor moves.
from libc.math cimport logf, sqrtf
from libc.stdint cimport uint32_t

from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.proof cimport DRAW, UNPROVEN
from dlshogi_py.engine.search.tree cimport (
    LEAF, Branch, Node, Tree, add_child, branch_at, next_child, unpack_prior,
)


cdef struct Puct:
    float c_init
    float c_base
    float fpu_reduction


cdef inline Node* best_child(Tree* tree, Node* node, const Puct* puct) noexcept nogil:
    cdef Branch* head = branch_at(tree, node.link)
    cdef float one = 1  # a literal would make the sums double, and the divisions slow
    cdef uint32_t finished = node.visits - head.base_visits
    cdef float passes = finished + node.in_flight - 1  # less this playout, already counted
    cdef float won = finished - (node.value_sum - head.base_value)
    cdef float weight = puct.c_init + logf((passes + puct.c_base + one) / puct.c_base)
    weight *= sqrtf(max(passes, one))
    cdef float first_play = max(
        won / max(<float>finished, one) - puct.fpu_reduction * sqrtf(head.explored), <float>0
    )

    cdef Node* best = NULL
    cdef Node* child = head.nodes
    cdef float score, visits, best_score = -1
    cdef bint any_unproven = False
    prefetch(branch_at(tree, head.next))
    prefetch(branch_at(tree, child.link))  # the first child is the likeliest
    while child != NULL:
        if child.proof <= DRAW:
            any_unproven |= child.proof == UNPROVEN
            visits = child.visits + child.in_flight
            score = <float>child.value_sum / <float>child.visits if child.visits else first_play
            score += weight * unpack_prior(child.prior) / (one + visits)
            if score > best_score:
                best, best_score = child, score
        child = next_child(tree, child)
    if head.untried:
        if first_play + weight * unpack_prior(head.untried >> 16) > best_score:
            return add_child(tree, node)
    elif node == &tree.root and not any_unproven:
        return NULL
    return best


cdef inline Node* select_child(Tree* tree, Node* node, const Puct* puct) noexcept nogil:
    """The child to visit; NULL if there is no room for it, or nothing left to learn."""
    cdef Node* child = add_child(tree, node) if node.shape == LEAF else best_child(tree, node, puct)
    if child != NULL:
        branch_at(tree, node.link).explored += unpack_prior(child.prior)
    return child
