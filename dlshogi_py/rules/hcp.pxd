# Huffman-coded positions: the 32 bytes that dlshogi's and YaneuraOu's data files hold.
from libc.stdint cimport uint8_t

from dlshogi_py.rules.position cimport Position, State

cdef enum:
    HCP_SIZE = 32

# Accepts any 32 bytes. Returns why they are not a position, or NULL.
cdef const char* read_hcp(const uint8_t* hcp, Position* position, State* state) noexcept nogil
# The position must have both kings.
cdef void write_hcp(Position* position, uint8_t* hcp) noexcept nogil
# The same for YaneuraOu's code.
cdef const char* read_packed_sfen(
    const uint8_t* data, Position* position, State* state
) noexcept nogil
cdef void write_packed_sfen(Position* position, uint8_t* data) noexcept nogil
