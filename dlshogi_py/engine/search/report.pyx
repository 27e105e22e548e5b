"""Reads results out of a search, which may be running."""

from libc.stdint cimport uint32_t, uint64_t

from dlshogi_py.engine.search.cells cimport Pool
from dlshogi_py.engine.search.children cimport (
    best_edge_below, branch_of, child_for, first_child, next_child,
)
from dlshogi_py.engine.search.descent cimport value_of
from dlshogi_py.engine.search.node cimport (
    BRANCH, LEAF, Edge, Node, Status, link_of, mean_value, move_of, prior_of, proof_of, rank,
    shape_of,
)
from dlshogi_py.engine.search.proof cimport (
    BY_ENTERING, BY_MATE, BY_RECURRENCE, DRAW, UNPROVEN, Proof, loses, wins,
)
from dlshogi_py.engine.search.search cimport Search
from dlshogi_py.engine.search.tree cimport MAX_DEPTH, Tree
from dlshogi_py.rules.core cimport MAX_MOVES, Move

from dlshogi_py.engine.search.results import Proven, RootMove, Statistics


cdef struct MoveCopy:
    uint64_t rank
    Edge edge
    uint32_t visits
    double value
    Proof proof


cdef object proven(Proof proof):
    if proof <= DRAW:
        return None if proof == UNPROVEN else Proven("draw", None, 1)
    if proof >= BY_RECURRENCE:
        by, plies = "recurrence", proof - BY_RECURRENCE
    elif proof >= BY_ENTERING:
        by, plies = "entering", proof - BY_ENTERING
    else:
        by, plies = "mate", proof - BY_MATE
    return Proven("win" if loses(proof) else "loss", by, plies + 1)


cdef int copy_root_moves(Tree* tree, MoveCopy* moves, int wanted) noexcept nogil:
    """Every child, and the best `wanted` of the moves that have none."""
    cdef Status status = tree.root.status.load()
    cdef Node* child = first_child(&tree.pool, &tree.root) if shape_of(status) == BRANCH else NULL
    cdef uint32_t visits, edges = link_of(status) if child == NULL else branch_of(child).edges
    cdef Edge edge = 0xFFFFFFFFU
    cdef int count = 0
    while child != NULL:
        edge, visits = child.edge.load(), child.visits.load()
        moves[count] = MoveCopy(
            rank(child), edge, visits, mean_value(child) if visits else 0,
            proof_of(child.status.load()),
        )
        count += 1
        child = next_child(&tree.pool, child)
    edge = best_edge_below(&tree.pool, edges, edge) if shape_of(status) >= LEAF else 0
    while edge and wanted > 0:
        moves[count] = MoveCopy(256ULL << 48 | edge >> 16, edge, 0, 0, UNPROVEN)
        count += 1
        wanted -= 1
        edge = best_edge_below(&tree.pool, edges, edge)
    return count


def root_moves(Search search not None, int limit=MAX_MOVES):
    cdef MoveCopy[MAX_MOVES] copies
    cdef MoveCopy* copy
    cdef int i, count
    with nogil:
        search.tree.pruning.acquire()
        count = copy_root_moves(&search.tree, copies, limit)
        search.tree.pruning.release()
    order = sorted([(copies[i].rank, -i) for i in range(count)], reverse=True)
    moves = []
    for _, place in order[:limit]:
        copy = &copies[-place]
        if copy.proof != UNPROVEN:
            win_rate = value_of(&search.parameters, copy.proof, search.game.position.side)
        else:
            win_rate = copy.value if copy.visits else None
        moves.append(
            RootMove(
                <Move>copy.edge, copy.visits, win_rate, prior_of(copy.edge), proven(copy.proof)
            )
        )
    return moves


cdef inline bint is_by_mate(Node* node) noexcept nogil:
    return BY_MATE <= proof_of(node.status.load()) < BY_ENTERING


cdef Node* best_visited_child(Pool* pool, Node* node) noexcept nogil:
    cdef Node* best = NULL
    cdef Node* child = first_child(pool, node)
    while child != NULL:
        if child.visits.load() or is_by_mate(child):
            best = child if best == NULL or rank(child) > rank(best) else best
        child = next_child(pool, child)
    if best != NULL and is_by_mate(node):
        # Where the solver has proved a mate, the tree's own moves may be slower, or fail.
        if not (is_by_mate(best) and proof_of(best.status.load()) < proof_of(node.status.load())):
            return NULL
        if wins(proof_of(best.status.load())) == wins(proof_of(node.status.load())):
            return NULL
    return best


def best_line(Search search not None, Move move):
    cdef Move[MAX_DEPTH] replies
    cdef Tree* tree = &search.tree
    cdef Node* node
    cdef int i, count = 0
    with nogil:
        tree.pruning.acquire()
        node = child_for(&tree.pool, &tree.root, move)
        while node != NULL and count < MAX_DEPTH:
            node = best_visited_child(&tree.pool, node)
            if node != NULL:
                replies[count] = move_of(node)
                count += 1
        tree.pruning.release()
    return [move, *[replies[i] for i in range(count)]]


def statistics(Search search not None):
    cdef Tree* tree = &search.tree
    return Statistics(
        search.finished_playouts.load(), search.evaluations.load(), search.cache_hits.load(),
        search.depth.load(), 1000 * <uint64_t>tree.pool.used.load() // tree.pool.capacity,
        1 - mean_value(&tree.root) if tree.root.visits.load() else None,
    )
