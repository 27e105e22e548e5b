"""For tests and benchmarks: checks a tree's invariants, and times its locks."""

from libc.stdint cimport int64_t, uint32_t

from dlshogi_py.engine.search.cells cimport NODES_A_CELL, Branch, Chain, Pool
from dlshogi_py.engine.search.children cimport (
    best_edge_below, branch_at, first_child, next_child,
)
from dlshogi_py.engine.search.node cimport (
    BRANCH, IN_A_CYCLE, LEAF, PENDING, REPEATED, WIN, Edge, Node, Status, in_flight_of, link_of,
    proof_of, shape_of,
)
from dlshogi_py.engine.search.proof cimport loses, wins
from dlshogi_py.engine.search.search cimport Search


cdef void require(bint holds, str rule) except *:
    if not holds:
        raise AssertionError(rule)


cdef void claim(set cells, uint32_t cell) except *:
    require(cell not in cells, "a cell has one use")
    cells.add(cell)


cdef void claim_edges(Pool* pool, set cells, uint32_t cell) except *:
    while cell:
        claim(cells, cell)
        cell = pool.cells[cell].edges.next


cdef void check_cells(Pool* pool, set cells, uint32_t cell, bint pruned) except *:
    """A Branch, those that follow it, and all that is below them."""
    cdef Branch* branch
    cdef int i
    while cell:
        claim(cells, cell)
        branch = branch_at(pool, cell)
        claim_edges(pool, cells, branch.edges)
        for i in range(NODES_A_CELL):
            check_node(pool, cells, &branch.nodes[i], pruned)
        cell = branch.next.load()


cdef void check_node(Pool* pool, set cells, Node* node, bint pruned) except *:
    cdef Status status = node.status.load()
    cdef int64_t visits = node.visits.load(), value_sum = node.value_sum.load()
    require(in_flight_of(status) == 0 and shape_of(status) != PENDING, "nothing is in flight")
    require(0 <= value_sum <= visits * WIN, "a mean value is from 0 to 1")
    if shape_of(status) == LEAF:
        claim_edges(pool, cells, link_of(status))
    if shape_of(status) != BRANCH:
        return
    check_cells(pool, cells, link_of(status), pruned)

    cdef Branch* head = branch_at(pool, link_of(status))
    cdef Node* child = first_child(pool, node)
    cdef Edge edge = 0xFFFFFFFFU
    while child != NULL:
        edge = best_edge_below(pool, head.edges, edge)
        require(child.edge.load() == edge, "the children are the best edges, in order")
        require(
            wins(proof_of(child.status.load())) or not loses(proof_of(status)),
            "every move of a lost position loses",
        )
        visits -= child.visits.load()
        value_sum -= <int64_t>child.visits.load() * WIN - child.value_sum.load()
        child = next_child(pool, child)
    require(head.untried.load() == best_edge_below(pool, head.edges, edge), "no edge is skipped")
    # What is left is the node's own: its evaluation, and visits that ended there or were pruned.
    require(visits == 1 or (visits > 1 and (pruned or proof_of(status))), "the visits add up")
    if not status & (REPEATED | IN_A_CYCLE):  # such nodes' values are adjusted
        require(0 <= value_sum <= visits * WIN, "the values add up")


def check_tree(Search search not None, bint pruned):
    cdef Pool* pool = &search.tree.pool
    cdef uint32_t cell = search.tree.garbage
    cdef Chain chain = pool.free
    cells = {0}
    check_node(pool, cells, &search.tree.root, pruned)
    while cell:
        check_cells(pool, cells, cell, pruned)
        cell = branch_at(pool, cell).discarded
    require(len(cells) == pool.used.load(), "the count of cells in use is right")
    while chain.length:
        cell = chain.first
        for _ in range(chain.length):
            claim(cells, cell)
            cell = pool.cells[cell].free.next
        chain = pool.cells[chain.first].free.next_chain
    require(len(cells) == pool.touched and max(cells) < pool.touched, "no cell is lost")


def restart_lock_timers(Search search not None):
    cdef size_t i
    cdef double cache = 0
    for i in range(0 if search.cache is None else search.cache.shard_count):
        cache += search.cache.shards[i].lock.restart_timer()
    return {
        "free cells": search.tree.pool.lock.restart_timer(),
        "pruning": search.tree.pruning.restart_timer(),
        "cache": cache,
    }
