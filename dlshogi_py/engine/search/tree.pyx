"""The tree's memory: allocation, re-rooting, and pruning when it is full."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from dlshogi_py.engine.search.hints cimport prefer_large_pages
from dlshogi_py.engine.search.proof cimport UNPROVEN

cdef enum:
    # Steps of `tidy` before each playout: with room to spare, and when the tree is nearly full.
    # A playout allocates about four cells.
    EASY_STEPS = 4
    URGENT_STEPS = 128
    # A proof is slow to find again, so in pruning each visit of a proved node counts as this many.
    PROOF_WEIGHT = 64

assert sizeof(Cell) == sizeof(Branch) == sizeof(Edges) == 128


cdef bint open_tree(Tree* tree, uint64_t size) noexcept nogil:
    memset(tree, 0, sizeof(Tree))
    cdef uint64_t count = min(size // sizeof(Cell), <uint64_t>0xFFFFFFFFU)
    tree.block = malloc(count * sizeof(Cell))
    prefer_large_pages(tree.block, count * sizeof(Cell))
    tree.cells = <Cell*>((<size_t>tree.block + sizeof(Cell) - 1) & ~(sizeof(Cell) - 1))
    tree.capacity = count - 1  # aligning may cost one
    clear(tree)
    return tree.block != NULL


cdef void close_tree(Tree* tree) noexcept nogil:
    free(tree.block)
    tree.block = NULL


cdef void clear(Tree* tree) noexcept nogil:
    memset(&tree.root, 0, sizeof(Node))
    tree.touched = tree.used = 1
    tree.free = tree.garbage = 0
    restart_sweep(&tree.sweep)


cdef void restart_sweep(Sweep* sweep) noexcept nogil:
    sweep.threshold = 1
    sweep.depth = 0


cdef inline void release(Tree* tree, uint32_t cell) noexcept nogil:
    tree.cells[cell].edges.next = tree.free
    tree.free = cell
    tree.used -= 1
    tree.sweep.freed += 1


cdef inline void release_edges(Tree* tree, uint32_t cell) noexcept nogil:
    cdef uint32_t following
    while cell:
        following = tree.cells[cell].edges.next
        release(tree, cell)
        cell = following


cdef inline void discard(Tree* tree, uint32_t cell) noexcept nogil:
    if cell:
        branch_at(tree, cell).discarded = tree.garbage
        tree.garbage = cell


cdef inline void collapse(Tree* tree, Node* node) noexcept nogil:
    """Drop what is below `node`. It keeps its own statistics and proof."""
    if node.shape == LEAF:
        release_edges(tree, node.link)
    elif node.shape == BRANCH:
        discard(tree, node.link)
    node.shape = FRESH
    node.link = 0


cdef void collect_one(Tree* tree) noexcept nogil:
    """Free the first Branch on the garbage list. Its children's Branches join the list."""
    cdef uint32_t cell = tree.garbage
    cdef Branch* branch = branch_at(tree, cell)
    cdef int i
    tree.garbage = branch.discarded
    discard(tree, branch.next)
    release_edges(tree, branch.edges)
    for i in range(NODES_A_CELL):
        collapse(tree, &branch.nodes[i])
    release(tree, cell)


cdef inline uint32_t allocate(Tree* tree) noexcept nogil:
    if not tree.free and tree.garbage:
        collect_one(tree)
    cdef uint32_t cell = tree.free
    if cell:
        tree.free = tree.cells[cell].edges.next
    elif tree.touched < tree.capacity:
        cell = tree.touched
        tree.touched += 1
    else:
        return 0
    tree.used += 1
    memset(&tree.cells[cell], 0, sizeof(Cell))
    return cell


cdef void advance(Tree* tree, Move move) noexcept nogil:
    cdef Node* child = first_child(tree, &tree.root)
    while child != NULL and child.move != move:
        child = next_child(tree, child)
    if child == NULL:
        clear(tree)
        return
    cdef Node kept = child[0]
    child.shape = FRESH
    collapse(tree, &tree.root)
    tree.root = kept
    restart_sweep(&tree.sweep)


cdef void enter(Sweep* sweep, uint32_t cell) noexcept nogil:
    sweep.cells[sweep.depth] = cell
    sweep.places[sweep.depth] = 0
    sweep.depth += 1


cdef void sweep_one(Tree* tree) noexcept nogil:
    """One step of the pruning walk: drop a node's subtree if it has few visits, or go into it."""
    cdef Sweep* sweep = &tree.sweep
    if sweep.depth == 0:
        if tree.root.shape == BRANCH:
            sweep.freed = 0
            enter(sweep, tree.root.link)
        return

    cdef int top = sweep.depth - 1
    cdef Branch* branch = branch_at(tree, sweep.cells[top])
    if sweep.places[top] == NODES_A_CELL:
        sweep.depth -= 1
        if branch.next:
            enter(sweep, branch.next)
        elif sweep.depth == 0:
            retune(sweep, tree.capacity)
        return

    cdef Node* node = &branch.nodes[sweep.places[top]]
    cdef uint64_t weight = 1 if node.proof == UNPROVEN else PROOF_WEIGHT
    sweep.places[top] += 1
    if node.in_flight == 0 and node.visits * weight <= sweep.threshold:
        collapse(tree, node)
    elif node.shape == BRANCH and sweep.depth <= MAX_DEPTH:
        enter(sweep, node.link)


cdef void retune(Sweep* sweep, uint32_t capacity) noexcept nogil:
    """Adjust the threshold so that one walk frees a quarter to a half of the tree."""
    if sweep.freed < capacity // 4 and sweep.threshold < 0x80000000U:
        sweep.threshold *= 2
    elif sweep.freed > capacity // 2 and sweep.threshold > 1:
        sweep.threshold //= 2


cdef void tidy(Tree* tree) noexcept nogil:
    cdef int step
    cdef bint nearly_full
    for step in range(URGENT_STEPS):
        nearly_full = tree.capacity - tree.used < tree.capacity // 32 + 64
        if not nearly_full and (step >= EASY_STEPS or not tree.garbage):
            break
        if tree.garbage:
            collect_one(tree)
        else:
            sweep_one(tree)


cdef void store_edges(Tree* tree, Node* node, const Edge* edges, int count) noexcept nogil:
    cdef uint32_t first = 0
    cdef uint32_t cell
    cdef int part
    node.shape = FRESH
    while count > 0:
        cell = allocate(tree)
        if not cell:
            release_edges(tree, first)
            return
        part = min(count, <int>EDGES_A_CELL)
        count -= part
        memcpy(tree.cells[cell].edges.edges, edges + count, part * sizeof(Edge))
        tree.cells[cell].edges.next = first
        first = cell
    node.link = first
    node.shape = LEAF


cdef Edge best_edge_below(Tree* tree, uint32_t cell, Edge limit) noexcept nogil:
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
            best = max(best, <int32_t>(tree.cells[cell].edges.edges[i] + shift))
        cell = tree.cells[cell].edges.next
    return <Edge>best - shift


cdef Node* add_child(Tree* tree, Node* node) noexcept nogil:
    cdef Branch* head
    cdef uint32_t cell
    if node.shape == LEAF:
        cell = allocate(tree)
        if not cell:
            return NULL
        head = branch_at(tree, cell)
        head.edges = node.link
        head.untried = best_edge_below(tree, head.edges, 0xFFFFFFFFU)
        head.base_visits = node.visits
        head.base_value = node.value_sum
        node.link = cell
        node.shape = BRANCH
    head = branch_at(tree, node.link)

    cdef Branch* last = head
    while last.next:
        last = branch_at(tree, last.next)
    if last.nodes[NODES_A_CELL - 1].move:
        last.next = allocate(tree)
        if not last.next:
            return NULL
        last = branch_at(tree, last.next)
    cdef Node* child = last.nodes
    while child.move:
        child += 1
    child.move = <Move>head.untried
    child.prior = head.untried >> 16
    head.untried = best_edge_below(tree, head.edges, head.untried)
    return child
