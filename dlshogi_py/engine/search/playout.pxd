# One descent from the root, and carrying its result back up.
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from dlshogi_py.engine.search.cache cimport Evaluation
from dlshogi_py.engine.search.proof cimport (
    DRAW, UNPROVEN, Proof, loses, one_ply_before, wins,
)
from dlshogi_py.engine.search.tree cimport (
    MAX_DEPTH, Node, Prior, Tree, branch_at, first_child, next_child,
)
from dlshogi_py.rules.core cimport MAX_MOVES, Move


cdef struct Playout:
    int depth  # `path[depth]` is the leaf
    int side  # to move at the leaf
    Evaluation evaluation
    Node* path[MAX_DEPTH + 1]
    Move line[MAX_DEPTH]  # the moves of `path`, copied so that replaying them reads no node
    Move moves[MAX_MOVES]  # from the leaf
    Prior priors[MAX_MOVES]


cdef inline uint64_t rank(const Node* node) noexcept nogil:
    """A key for sorting moves, the greatest being the best.

    First come the quickest wins, then unproved moves by their visits, then the slowest losses.
    """
    cdef uint64_t standing = 256
    if loses(node.proof):
        standing = 512 - node.proof
    elif wins(node.proof):
        standing = node.proof
    return standing << 48 | <uint64_t>node.visits << 16 | node.prior


cdef inline void move_descent(const Playout* source, Playout* target) noexcept nogil:
    if source != target:
        target.depth, target.side = source.depth, source.side
        memcpy(target.path, source.path, (source.depth + 1) * sizeof(Node*))
        memcpy(target.line, source.line, source.depth * sizeof(Move))


cdef inline void withdraw(Node** nodes, int count) noexcept nogil:
    """Take back the virtual visits of a descent that gave no result."""
    cdef int i
    for i in range(count):
        nodes[i].in_flight -= 1


cdef inline void back_up(Playout* playout, double value) noexcept nogil:
    """`value` is for the side that moved to the leaf."""
    cdef Node* node
    cdef int i
    for i in range(playout.depth, -1, -1):
        node = playout.path[i]
        node.value_sum += value
        node.visits += 1
        node.in_flight -= 1
        value = 1 - value


cdef inline Proof longest_defeat(Tree* tree, Node* node) noexcept nogil:
    """The proof that every move from `node` loses, or UNPROVEN."""
    cdef Proof longest = UNPROVEN
    cdef Node* child = first_child(tree, node)
    if branch_at(tree, node.link).untried:
        return UNPROVEN
    while child != NULL:
        if not wins(child.proof):
            return UNPROVEN
        longest = max(longest, child.proof)
        child = next_child(tree, child)
    return one_ply_before(longest)


cdef inline void spread_proof(Tree* tree, Playout* playout, Proof proof) noexcept nogil:
    """Prove the leaf, and each ancestor that follows from it. The root stays open."""
    cdef Node* node
    cdef int i
    for i in range(playout.depth, 0, -1):
        node = playout.path[i]
        if node.proof != UNPROVEN and not (wins(node.proof) and wins(proof) and proof < node.proof):
            break
        node.proof = proof
        if proof == DRAW:
            break
        proof = one_ply_before(proof) if loses(proof) else longest_defeat(tree, playout.path[i - 1])
        if proof == UNPROVEN:
            break
