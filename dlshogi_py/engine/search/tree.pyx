"""Taking parts off the tree: re-rooting, and pruning when it is full."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from dlshogi_py.engine.search.cells cimport (
    NODES_A_CELL, Branch, Cell, Chain, Edges, free_all, release, release_edges, return_chain,
)
from dlshogi_py.engine.search.children cimport branch_at, child_for, first_child, next_child
from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.node cimport (
    BRANCH, FRESH, IN_A_CYCLE, LEAF, WIN, Status, in_flight_of, link_of, proof_of, shape_of,
    with_proof, with_shape,
)
from dlshogi_py.engine.search.proof cimport BY_MATE, BY_RECURRENCE, UNPROVEN

cdef enum:
    # Steps of `tidy` for each playout: with room to spare, and when the tree is nearly full.
    # A playout allocates about three cells, and a step frees about five.
    EASY_STEPS = 4
    URGENT_STEPS = 128
    # A proof is slow to find again, so in pruning each visit of a proved node counts as this many.
    PROOF_WEIGHT = 64

assert sizeof(Cell) == sizeof(Branch) == sizeof(Edges) == 128


cdef void clear(Tree* tree) noexcept nogil:
    tree.pruning.acquire()
    memset(<void*>&tree.root, 0, sizeof(Node))
    free_all(&tree.pool)
    tree.garbage = 0
    restart_sweep(&tree.sweep)
    tree.pruning.release()


cdef void restart_sweep(Sweep* sweep) noexcept nogil:
    sweep.threshold = 1
    sweep.depth = 0


cdef inline void discard(Tree* tree, uint32_t cell) noexcept nogil:
    if cell:
        branch_at(&tree.pool, cell).discarded = tree.garbage
        tree.garbage = cell


cdef inline void drop_below(Tree* tree, Chain* chain, Status status) noexcept nogil:
    if shape_of(status) == LEAF:
        tree.sweep.freed += release_edges(&tree.pool, chain, link_of(status))
    elif shape_of(status) == BRANCH:
        discard(tree, link_of(status))


cdef void collect_one(Tree* tree, Chain* chain) noexcept nogil:
    """Free the first Branch on the garbage list. Its children's Branches join the list."""
    cdef uint32_t cell = tree.garbage
    cdef Branch* branch = branch_at(&tree.pool, cell)
    cdef int i
    for i in range(NODES_A_CELL):
        prefetch(branch_at(&tree.pool, link_of(branch.nodes[i].status.load())))
    tree.garbage = branch.discarded
    discard(tree, branch.next.load())
    tree.sweep.freed += 1 + release_edges(&tree.pool, chain, branch.edges)
    for i in range(NODES_A_CELL):
        drop_below(tree, chain, branch.nodes[i].status.load())
    release(&tree.pool, chain, cell)


cdef void advance(Tree* tree, Move move) noexcept nogil:
    cdef Node* root = &tree.root
    cdef Node* child = child_for(&tree.pool, root, move)
    if child == NULL:
        clear(tree)
        return
    tree.pruning.acquire()
    root.value_sum.store(child.value_sum.load())
    root.visits.store(child.visits.load())
    # Even a proved root must be searched, to get a move.
    discard(tree, link_of(root.status.exchange(with_proof(child.status.exchange(0), UNPROVEN))))
    restart_sweep(&tree.sweep)
    tree.pruning.release()


cdef void forget_cycles_below(Tree* tree, Chain* chain, Node* node) noexcept nogil:
    """Make each marked child that may owe its result to a cycle as new, and take its visits out."""
    cdef Node* child = first_child(&tree.pool, node)
    cdef Status status
    cdef int64_t visits, value_sum
    while child != NULL:
        status = child.status.load()
        if status & IN_A_CYCLE:
            visits, value_sum = child.visits.load(), child.value_sum.load()
            if proof_of(status) == UNPROVEN and shape_of(status) == BRANCH:
                forget_cycles_below(tree, chain, child)
            elif not BY_MATE <= proof_of(status) < BY_RECURRENCE:
                drop_below(tree, chain, child.status.exchange(0))
                child.visits.store(0)
                child.value_sum.store(0)
            visits -= child.visits.load()
            value_sum -= child.value_sum.load()
            node.visits.fetch_sub(visits)
            # What was added may have been less, by REPETITION_SHARE.
            value_sum = node.value_sum.load() - (visits * WIN - value_sum)
            node.value_sum.store(min(max(value_sum, 0), <int64_t>node.visits.load() * WIN))
        child = next_child(&tree.pool, child)


cdef void forget_cycles(Tree* tree) noexcept nogil:
    cdef Chain chain = Chain(0, 0)
    if tree.root.status.load() & IN_A_CYCLE:
        tree.pruning.acquire()
        forget_cycles_below(tree, &chain, &tree.root)
        return_chain(&tree.pool, &chain)
        tree.pruning.release()


cdef void enter(Sweep* sweep, uint32_t cell) noexcept nogil:
    sweep.cells[sweep.depth] = cell
    sweep.places[sweep.depth] = 0
    sweep.depth += 1


cdef void sweep_one(Tree* tree, Chain* chain) noexcept nogil:
    """One step of the pruning walk: drop a node's subtree if it has few visits, or go into it."""
    cdef Sweep* sweep = &tree.sweep
    cdef Status status
    if sweep.depth == 0:
        status = tree.root.status.load()
        if shape_of(status) == BRANCH:
            sweep.freed = 0
            enter(sweep, link_of(status))
        return

    cdef int top = sweep.depth - 1
    cdef Branch* branch = branch_at(&tree.pool, sweep.cells[top])
    if sweep.places[top] == NODES_A_CELL:
        sweep.depth -= 1
        if branch.next.load():
            enter(sweep, branch.next.load())
        elif sweep.depth == 0:
            retune(sweep, tree.pool.capacity)
        return

    cdef Node* node = &branch.nodes[sweep.places[top]]
    status = node.status.load()
    cdef uint64_t weight = 1 if proof_of(status) == UNPROVEN else PROOF_WEIGHT
    sweep.places[top] += 1
    if shape_of(status) < LEAF:
        return
    if in_flight_of(status) == 0 and node.visits.load() * weight <= sweep.threshold:
        # The node keeps its statistics and proof. The swap fails if a visit has just entered it.
        if node.status.compare_exchange_strong(status, with_shape(status, FRESH, 0)):
            drop_below(tree, chain, status)
    elif shape_of(status) == BRANCH and sweep.depth <= MAX_DEPTH:
        enter(sweep, link_of(status))


cdef void retune(Sweep* sweep, uint32_t capacity) noexcept nogil:
    """Adjust the threshold so that one walk frees a quarter to a half of the tree."""
    if sweep.freed < capacity // 4 and sweep.threshold < 0x80000000U:
        sweep.threshold *= 2
    elif sweep.freed > capacity // 2 and sweep.threshold > 1:
        sweep.threshold //= 2


cdef void tidy(Tree* tree, int playouts) noexcept nogil:
    if not tree.pruning.try_acquire():
        return
    cdef Chain chain = Chain(0, 0)
    cdef uint32_t capacity = tree.pool.capacity
    cdef uint32_t reserve = capacity // 32 + min(64 + 8 * <uint32_t>playouts, capacity // 4)
    cdef bint nearly_full
    cdef int step
    for step in range(URGENT_STEPS * playouts):
        nearly_full = capacity - tree.pool.used.load() + chain.length < reserve
        if not nearly_full and (step >= EASY_STEPS * playouts or not tree.garbage):
            break
        if tree.garbage:
            collect_one(tree, &chain)
        else:
            sweep_one(tree, &chain)
    return_chain(&tree.pool, &chain)
    tree.pruning.release()
