# The tree: cells of one size in one block, so a byte budget is exact and nothing fragments.
# Cell 0 is never used, and stands for "none". Nodes never move, so playouts may point at them.
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from dlshogi_py.engine.search.proof cimport Proof
from dlshogi_py.rules.core cimport Move

cdef enum:
    NODES_A_CELL = 4
    EDGES_A_CELL = 31
    MAX_DEPTH = 256

    # A node's shapes.
    FRESH = 0  # no moves stored: new, pruned, or settled by the rules
    PENDING = 1  # waiting for the network
    LEAF = 2  # `link` is its Edges
    BRANCH = 3  # `link` is its first Branch

# A 5-bit exponent and an 11-bit fraction, so that priors compare as integers.
ctypedef uint16_t Prior
# prior << 16 | move. Children are made in falling order of this.
ctypedef uint32_t Edge


cdef struct Node:
    double value_sum  # win rates for the side that made `move`
    uint32_t visits
    uint32_t link
    Move move  # NO_MOVE in an unused place
    Prior prior
    uint16_t in_flight  # unfinished playouts, which count as visits with no result
    uint8_t shape
    Proof proof


cdef struct Branch:
    uint32_t next  # more children
    uint32_t discarded  # the next on the garbage list
    # The next five fields are used only in a node's first Branch.
    uint32_t edges
    Edge untried  # the best edge that has no child yet, or 0
    float explored  # the chosen child's prior, summed over every pass, as in dlshogi
    # The node's totals when it got its first child. Its totals less these are its children's.
    uint32_t base_visits
    double base_value
    Node nodes[NODES_A_CELL]


cdef struct Edges:
    uint32_t next  # also links the free list
    Edge edges[EDGES_A_CELL]  # in no order; 0 past the last


cdef union Cell:
    Branch branch
    Edges edges


# A depth-first walk that prunes, and can be paused after any step.
cdef struct Sweep:
    uint32_t threshold  # subtrees with this many visits or fewer go
    uint64_t freed
    int depth  # 0 between walks
    uint32_t cells[MAX_DEPTH + 1]
    uint8_t places[MAX_DEPTH + 1]


cdef struct Tree:
    Node root
    Cell* cells
    void* block
    uint32_t capacity
    uint32_t touched  # cells from here on have never been used, and take no real memory
    uint32_t used  # garbage included
    uint32_t free
    uint32_t garbage  # Branches whose subtrees wait to be freed
    Sweep sweep


cdef bint open_tree(Tree* tree, uint64_t size) noexcept nogil
cdef void close_tree(Tree* tree) noexcept nogil
# These two take a time that does not depend on the tree's size. No playout may be in flight.
cdef void clear(Tree* tree) noexcept nogil
cdef void advance(Tree* tree, Move move) noexcept nogil
# Frees and prunes a little. It is called before each playout, so that cells do not run out.
cdef void tidy(Tree* tree) noexcept nogil
# Makes `node` a LEAF; or FRESH if there is no room.
cdef void store_edges(Tree* tree, Node* node, const Edge* edges, int count) noexcept nogil
# Turns the best untried edge of a LEAF or BRANCH into a child. NULL if there is no room.
cdef Node* add_child(Tree* tree, Node* node) noexcept nogil
# The greatest edge that is less than `limit` in the list of Edges at `cell`, or 0.
cdef Edge best_edge_below(Tree* tree, uint32_t cell, Edge limit) noexcept nogil


cdef inline Branch* branch_at(Tree* tree, uint32_t cell) noexcept nogil:
    return &tree.cells[cell].branch


cdef inline Node* first_child(Tree* tree, Node* node) noexcept nogil:
    return &branch_at(tree, node.link).nodes[0] if node.shape == BRANCH else NULL


cdef inline Node* next_child(Tree* tree, Node* child) noexcept nogil:
    cdef Branch* branch = <Branch*>(<size_t>child & ~(sizeof(Cell) - 1))  # cells are aligned
    if child != &branch.nodes[NODES_A_CELL - 1]:
        return child + 1 if child[1].move else NULL
    return &branch_at(tree, branch.next).nodes[0] if branch.next else NULL


cdef inline Prior pack_prior(float probability) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &probability, 4)
    return (bits - 0x30000000U + 0x800U) >> 12 if bits > 0x30000000U else 0


cdef inline float unpack_prior(Prior prior) noexcept nogil:
    cdef uint32_t bits = (<uint32_t>prior << 12) + 0x30000000U
    cdef float probability
    memcpy(&probability, &bits, 4)
    return probability
