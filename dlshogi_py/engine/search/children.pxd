# A node's moves and children: walking them, and adding to them without a lock.
#
# Children are made in falling order of their edges, so two threads that add one at the same time
# want the same child in the same place. Whichever is second uses the first one's.
from libc.stdint cimport int32_t, uint32_t

from dlshogi_py.engine.search.cells cimport (
    EDGES_A_CELL, NODES_A_CELL, Branch, Cell, Chain, Pool, allocate, release, release_edges,
)
from dlshogi_py.engine.search.node cimport (
    BRANCH, FRESH, LEAF, PENDING, Edge, Node, Prior, Status, link_of, move_of, reshape, shape_of,
)
from dlshogi_py.rules.core cimport Move


cdef inline Branch* branch_at(Pool* pool, uint32_t cell) noexcept nogil:
    return &pool.cells[cell].branch


cdef inline Branch* branch_of(Node* child) noexcept nogil:
    return <Branch*>(<size_t>child & ~(sizeof(Cell) - 1))  # cells are aligned


cdef inline Node* first_child(Pool* pool, Node* node) noexcept nogil:
    cdef Status status = node.status.load()
    return &branch_at(pool, link_of(status)).nodes[0] if shape_of(status) == BRANCH else NULL


cdef inline Node* next_child(Pool* pool, Node* child) noexcept nogil:
    cdef Branch* branch = branch_of(child)
    if child != &branch.nodes[NODES_A_CELL - 1]:
        return child + 1 if child[1].edge.load() else NULL
    cdef uint32_t cell = branch.next.load()
    return &branch_at(pool, cell).nodes[0] if cell else NULL


cdef inline Node* child_for(Pool* pool, Node* node, Move move) noexcept nogil:
    cdef Node* child = first_child(pool, node)
    while child != NULL and move_of(child) != move:
        child = next_child(pool, child)
    return child


cdef inline void store_edges(
    Pool* pool, Chain* chain, Node* node, const Move* moves, const Prior* priors, int count
) noexcept nogil:
    """Makes a PENDING node a LEAF; or FRESH if there is no room."""
    cdef uint32_t cell, first = 0
    cdef Edge* edges
    cdef int i, part
    while count > 0:
        cell = allocate(pool, chain)
        if not cell:
            release_edges(pool, chain, first)
            reshape(node, PENDING, FRESH, 0)
            return
        part = min(count, <int>EDGES_A_CELL)
        count -= part
        edges = pool.cells[cell].edges.edges
        for i in range(part):
            edges[i] = <Edge>priors[count + i] << 16 | moves[count + i]
        pool.cells[cell].edges.next = first
        first = cell
    reshape(node, PENDING, LEAF, first)


cdef inline Edge best_edge_below(Pool* pool, uint32_t cell, Edge limit) noexcept nogil:
    """The greatest edge that is less than `limit` in the list of Edges at `cell`, or 0."""
    # Most nodes only ever get a child or two, so scanning for each one costs less than sorting.
    #
    # The scan is a plain maximum, which the compiler vectorises, with no test against `limit`:
    # subtracting `limit` with wrap-around makes the edges below it the largest numbers, still in
    # their order. Adding 2^31 then turns unsigned order into signed, which is all that SSE2 has.
    cdef Edge shift = 0x80000000U - limit
    cdef int32_t best = <int32_t>shift  # the shifted form of 0, which means no edge
    cdef int i
    while cell:
        for i in range(EDGES_A_CELL):
            best = max(best, <int32_t>(pool.cells[cell].edges.edges[i] + shift))
        cell = pool.cells[cell].edges.next
    return <Edge>best - shift


cdef inline Edge next_edge(Pool* pool, Branch* head, Node* last) noexcept nogil:
    """The best edge after the children up to `last`, or 0."""
    cdef Edge untried = head.untried.load(), limit = last.edge.load()
    return untried if untried < limit else best_edge_below(pool, head.edges, limit)


cdef inline Branch* open_branch(Pool* pool, Chain* chain, Node* node) noexcept nogil:
    """The first Branch of a LEAF or BRANCH. A LEAF gets its first child. NULL if out of room."""
    cdef Status status = node.status.load()
    if shape_of(status) == BRANCH:
        return branch_at(pool, link_of(status))
    cdef uint32_t cell = allocate(pool, chain)
    if not cell:
        return NULL
    cdef Branch* head = branch_at(pool, cell)
    cdef Edge best = best_edge_below(pool, link_of(status), 0xFFFFFFFFU)
    head.edges = link_of(status)
    head.nodes[0].edge.store(best)
    head.untried.store(best_edge_below(pool, head.edges, best))
    if not reshape(node, LEAF, BRANCH, cell):
        release(pool, chain, cell)
        head = branch_at(pool, link_of(node.status.load()))
    return head


cdef inline Node* add_child(Pool* pool, Chain* chain, Branch* head, Node* last) noexcept nogil:
    """The child after `last`, which is made if need be. NULL if there is no edge or no room."""
    # The edge is read first: it can have moved on too far only if that child exists by now.
    cdef Edge edge = next_edge(pool, head, last), vacant = 0
    cdef Node* child = next_child(pool, last)
    cdef Branch* branch = branch_of(last)
    cdef uint32_t cell
    if child != NULL or not edge:
        return child
    if last != &branch.nodes[NODES_A_CELL - 1]:
        last[1].edge.compare_exchange_strong(vacant, edge)
    else:
        cell = allocate(pool, chain)
        if not cell:
            return NULL
        branch_at(pool, cell).nodes[0].edge.store(edge)
        if not branch.next.compare_exchange_strong(vacant, cell):
            release(pool, chain, cell)
    cdef Edge untried = head.untried.load(), following = best_edge_below(pool, head.edges, edge)
    while following < untried and not head.untried.compare_exchange_weak(untried, following):
        pass
    return next_child(pool, last)
