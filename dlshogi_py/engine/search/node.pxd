# A node of the tree. Every field is atomic, so that threads descend and back up without a lock.
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from dlshogi_py.engine.search.proof cimport Proof, loses, wins
from dlshogi_py.rules.core cimport Move

cdef enum:
    # A node's shapes.
    FRESH = 0  # no moves stored: new, pruned, or settled by the rules
    PENDING = 1  # waiting for the network
    LEAF = 2  # its link is its Edges
    BRANCH = 3  # its link is its first Branch

    # A node's marks.
    REPEATED = 1 << 20  # its position has stood before, at the root or earlier
    IN_A_CYCLE = 1 << 21  # a line through it was ended at a return to it, or to a node above it

    WIN = 1 << 30  # values are whole numbers, which can be added atomically

# A 5-bit exponent and an 11-bit fraction, so that priors compare as integers.
ctypedef uint16_t Prior
# prior << 16 | move. Children are made in falling order of this.
ctypedef uint32_t Edge
# link << 32 | proof << 24 | shape << 22 | marks | visits in flight. They share a word so that one
# compare-and-swap can check that nobody is below a node, and cut off what is there.
ctypedef uint64_t Status


cdef struct Node:
    atomic[int64_t] value_sum  # for the side that made its move
    atomic[Status] status
    atomic[uint32_t] visits
    atomic[Edge] edge  # 0 in an unused place


cdef inline uint32_t in_flight_of(Status status) noexcept nogil:
    return status & 0xFFFFFU


cdef inline int shape_of(Status status) noexcept nogil:
    return status >> 22 & 3


cdef inline Proof proof_of(Status status) noexcept nogil:
    return <Proof>(status >> 24)


cdef inline uint32_t link_of(Status status) noexcept nogil:
    return status >> 32


cdef inline Status with_shape(Status status, int shape, uint32_t link) noexcept nogil:
    return status & 0xFF3FFFFFU | <Status>shape << 22 | <Status>link << 32


cdef inline Status with_proof(Status status, Proof proof) noexcept nogil:
    return status & ~<Status>0xFF000000U | <Status>proof << 24


cdef inline bint reshape(Node* node, int before, int after, uint32_t link) noexcept nogil:
    """False if its shape is not `before`, as when another thread has got there first."""
    cdef Status status = node.status.load()
    while shape_of(status) == before:
        if node.status.compare_exchange_weak(status, with_shape(status, after, link)):
            return True
    return False


cdef inline Move move_of(Node* node) noexcept nogil:
    return <Move>node.edge.load()


cdef inline double mean_value(Node* node) noexcept nogil:
    """Of a node that has been visited. A back-up under way adds its values before its visits."""
    cdef double visits = node.visits.load()
    return min(max(node.value_sum.load() / (visits * WIN), 0.0), 1.0)


cdef inline uint64_t rank(Node* node) noexcept nogil:
    """A key for sorting moves, the greatest being the best.

    First come the quickest wins, then unproved moves by their visits, then the slowest losses.
    """
    cdef Proof proof = proof_of(node.status.load())
    cdef uint64_t standing = 256
    if loses(proof):
        standing = 512 - proof
    elif wins(proof):
        standing = proof
    return standing << 48 | <uint64_t>node.visits.load() << 16 | node.edge.load() >> 16


cdef inline Prior pack_prior(float probability) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &probability, 4)
    return (bits - 0x30000000U + 0x800U) >> 12 if bits > 0x30000000U else 0


cdef inline float prior_of(Edge edge) noexcept nogil:
    cdef uint32_t bits = (edge >> 16 << 12) + 0x30000000U
    cdef float probability
    memcpy(&probability, &bits, 4)
    return probability
