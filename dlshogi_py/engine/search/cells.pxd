# The tree's memory: cells of one size in one block, so a byte budget is exact and nothing
# fragments. Cell 0 is never used, and stands for "none". Cells never move.
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memset
from libcpp.atomic cimport atomic

from dlshogi_py.engine.search.hints cimport prefer_large_pages, prefetch
from dlshogi_py.engine.search.lock cimport SpinLock
from dlshogi_py.engine.search.node cimport Edge, Node

cdef enum:
    NODES_A_CELL = 4
    EDGES_A_CELL = 31
    CELLS_A_CHAIN = 32  # so the pool's lock is taken about once in ten playouts


cdef struct Branch:
    atomic[uint32_t] next  # more children
    uint32_t discarded  # the next on the garbage list
    # These are used only in a node's first Branch.
    uint32_t edges
    atomic[Edge] untried  # the best edge that has no child yet, or 0. It may lag; see `next_edge`
    uint64_t unused[2]
    Node nodes[NODES_A_CELL]


cdef struct Edges:
    uint32_t next
    Edge edges[EDGES_A_CELL]  # in no order; 0 past the last


# Free cells that are linked together. A thread has one of these to itself while it works.
cdef struct Chain:
    uint32_t first
    uint32_t length


cdef struct FreeCell:
    uint32_t next
    Chain next_chain  # only in the first cell of a chain that is in the pool


cdef union Cell:
    Branch branch
    Edges edges
    FreeCell free


cdef struct Pool:
    Cell* cells
    void* block
    uint32_t capacity
    SpinLock lock  # guards changes to the rest
    uint32_t touched  # cells from here on have never been used, and take no real memory
    Chain free
    atomic[uint32_t] used  # with the garbage, and the chains that threads hold


cdef inline bint open_pool(Pool* pool, uint64_t size) noexcept nogil:
    cdef uint64_t count = min(size // sizeof(Cell), <uint64_t>0xFFFFFFFFU)
    pool.block = malloc(count * sizeof(Cell))
    prefer_large_pages(pool.block, count * sizeof(Cell))
    pool.cells = <Cell*>((<size_t>pool.block + sizeof(Cell) - 1) & ~(sizeof(Cell) - 1))
    pool.capacity = count - 1  # aligning may cost one
    return pool.block != NULL


cdef inline void free_all(Pool* pool) noexcept nogil:
    pool.touched, pool.free = 1, Chain(0, 0)
    pool.used.store(1)


cdef inline void take_chain(Pool* pool, Chain* chain) noexcept nogil:
    cdef uint32_t cell, unlinked = 0
    pool.lock.acquire()
    if pool.free.length:
        chain[0] = pool.free
        pool.free = pool.cells[chain.first].free.next_chain
    else:
        unlinked = min(pool.capacity - pool.touched, <uint32_t>CELLS_A_CHAIN)
        chain[0] = Chain(pool.touched, unlinked)
        pool.touched += unlinked
    pool.used.fetch_add(chain.length)
    prefetch(&pool.cells[pool.free.first])  # for the next call, which reads it under the lock
    pool.lock.release()
    for cell in range(chain.first, chain.first + unlinked):
        pool.cells[cell].free.next = cell + 1


cdef inline void return_chain(Pool* pool, Chain* chain) noexcept nogil:
    if chain.length:
        pool.lock.acquire()
        pool.cells[chain.first].free.next_chain = pool.free
        pool.free = chain[0]
        pool.used.fetch_sub(chain.length)
        pool.lock.release()
        chain.length = 0


cdef inline uint32_t allocate(Pool* pool, Chain* chain) noexcept nogil:
    """A cell of zeros, or 0 if there is none."""
    if not chain.length:
        take_chain(pool, chain)
        if not chain.length:
            return 0
    cdef uint32_t cell = chain.first
    chain[0] = Chain(pool.cells[cell].free.next, chain.length - 1)
    if chain.length:
        prefetch(&pool.cells[chain.first])
    memset(<void*>&pool.cells[cell], 0, sizeof(Cell))
    return cell


cdef inline void release(Pool* pool, Chain* chain, uint32_t cell) noexcept nogil:
    if chain.length == CELLS_A_CHAIN:
        return_chain(pool, chain)
    pool.cells[cell].free.next = chain.first
    chain[0] = Chain(cell, chain.length + 1)


cdef inline int release_edges(Pool* pool, Chain* chain, uint32_t cell) noexcept nogil:
    """Returns how many cells the list had."""
    cdef uint32_t following
    cdef int count = 0
    while cell:
        following = pool.cells[cell].edges.next
        release(pool, chain, cell)
        cell = following
        count += 1
    return count
