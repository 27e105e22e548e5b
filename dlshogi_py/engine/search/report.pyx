"""Reads results out of a search, which may be running."""

from libc.stdint cimport uint64_t

from dlshogi_py.engine.search.playout cimport rank
from dlshogi_py.engine.search.proof cimport (
    BY_ENTERING, BY_MATE, BY_RECURRENCE, DRAW, UNPROVEN, Proof, loses,
)
from dlshogi_py.engine.search.search cimport SearchCounters, Search
from dlshogi_py.engine.search.tree cimport (
    BRANCH, LEAF, MAX_DEPTH, Edge, Node, Tree, best_edge_below, branch_at, first_child, next_child,
    unpack_prior,
)
from dlshogi_py.rules.core cimport MAX_MOVES, NO_MOVE, Move

from dlshogi_py.engine.search.results import Proven, RootMove, Statistics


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


cdef int copy_root_moves(Tree* tree, Node* nodes, int wanted) noexcept nogil:
    """Every child, and the best `wanted` of the moves that have none."""
    cdef Node* child = first_child(tree, &tree.root)
    cdef int count = 0
    cdef unsigned edges = tree.root.link
    cdef Edge edge = 0
    while child != NULL:
        nodes[count] = child[0]
        count += 1
        child = next_child(tree, child)
    if tree.root.shape == BRANCH:
        edge = branch_at(tree, edges).untried
        edges = branch_at(tree, edges).edges
    elif tree.root.shape == LEAF:
        edge = best_edge_below(tree, edges, 0xFFFFFFFFU)
    while edge and wanted > 0:
        nodes[count] = Node(0, 0, 0, <Move>edge, edge >> 16, 0, 0, UNPROVEN)
        count += 1
        wanted -= 1
        edge = best_edge_below(tree, edges, edge)
    return count


def root_moves(Search search not None, int limit=MAX_MOVES):
    cdef Node[MAX_MOVES] nodes
    cdef Node* node
    cdef int i
    search.lock.acquire()
    cdef int count = copy_root_moves(&search.tree, nodes, limit)
    search.lock.release()
    order = sorted([(rank(&nodes[i]), -i) for i in range(count)], reverse=True)
    moves = []
    for _, place in order[:limit]:
        node = &nodes[-place]
        if node.proof != UNPROVEN:
            win_rate = search.value_of(node.proof, search.game.position.side)
        else:
            win_rate = node.value_sum / node.visits if node.visits else None
        moves.append(
            RootMove(node.move, node.visits, win_rate, unpack_prior(node.prior), proven(node.proof))
        )
    return moves


cdef Node* follow(Tree* tree, Node* node, Move move) noexcept nogil:
    """The child for `move`, or with NO_MOVE the best that has been visited."""
    cdef Node* best = NULL
    cdef Node* child = first_child(tree, node)
    while child != NULL and child.move != move:
        if move == NO_MOVE and child.visits and (best == NULL or rank(child) > rank(best)):
            best = child
        child = next_child(tree, child)
    return best if child == NULL else child


def best_line(Search search not None, Move move):
    cdef Move[MAX_DEPTH] replies
    cdef int i, count = 0
    search.lock.acquire()
    cdef Node* node = follow(&search.tree, &search.tree.root, move)
    while node != NULL and count < MAX_DEPTH:
        node = follow(&search.tree, node, NO_MOVE)
        if node != NULL:
            replies[count] = node.move
            count += 1
    search.lock.release()
    return [move, *[replies[i] for i in range(count)]]


def statistics(Search search not None):
    search.lock.acquire()
    cdef SearchCounters counts = search.counts
    cdef Node root = search.tree.root
    cdef uint64_t used = search.tree.used
    search.lock.release()
    return Statistics(
        counts.playouts, counts.evaluations, counts.cache_hits, counts.depth,
        1000 * used // search.tree.capacity,
        1 - root.value_sum / root.visits if root.visits else None,
    )
