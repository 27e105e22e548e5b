# A row is one position with its labels, on its way through `convert`: a few fields of its own,
# then an hcpe3 game of one move. Rows lie end to end, and only in temporary files.
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t

from dlshogi_py.data.layouts cimport CANDIDATE_SIZE

cdef enum:  # a row's marks
    FOR_TESTS = 1
    # Its move led to a recurrence, so it is no sample of an hcpe3 game. Cut off from the moves
    # before it, no trainer could tell.
    RECURS = 2


cdef packed struct Row:
    uint64_t key  # by which it is sorted
    uint64_t place  # among all the positions that were read
    uint16_t move_number  # 0 if it is not known
    uint8_t marks
    uint8_t hcp[32]
    uint16_t plies  # always 1
    uint8_t result
    uint8_t opponent
    uint16_t move  # 0 if it has none
    int16_t score
    uint16_t count  # of the candidates that follow


cdef inline size_t size_of(const Row* row) noexcept nogil:
    return sizeof(Row) + CANDIDATE_SIZE * row.count


cdef inline const Row* after(const Row* row) noexcept nogil:
    return <const Row*>(<const char*>row + size_of(row))


cdef inline const Row* first_of(bytes rows) except NULL:
    return <const Row*><const char*>rows


cdef inline const Row* end_of(bytes rows) except NULL:
    return <const Row*>(<const char*>rows + len(rows))
