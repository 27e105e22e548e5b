# The mate solver's table. Positions with one board share a bucket, so that a mate found with a
# smaller hand, or ruled out with a larger one, settles the others.
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from dlshogi_py.rules.core cimport Hand, hand_covers

cdef enum:
    BUCKET = 8
    ANY_LENGTH = 60000  # `plies` of a disproof that holds for mates of every length
    NO_CYCLE = 60000
    SOLVED = 2000000000  # the number that stands for infinity


cdef struct Finding:
    Hand hand  # the attacker's; for a proof, only what it needs
    uint32_t proof  # roughly how many more nodes would prove a mate: 0 if it is proved
    uint32_t disproof
    uint16_t plies  # a proof mates within this many; a disproof rules out this many
    uint16_t cycle  # a disproof holds only while the path down to this depth stays the same


cdef struct Entry:
    uint64_t key  # 0 when empty
    Hand hand
    uint32_t proof
    uint32_t disproof
    uint16_t plies
    uint16_t cycle
    uint16_t work  # nodes that it took, saturating
    uint8_t age


cdef struct Table:
    Entry* entries
    uint64_t buckets
    uint8_t age  # entries from earlier problems still count, but are the first to go


cdef inline Entry* bucket_of(Table* table, uint64_t key) noexcept nogil:
    return table.entries + BUCKET * ((key >> 32) * table.buckets >> 32)


cdef inline Finding look_up(Table* table, uint64_t key, Hand hand, int plies) noexcept nogil:
    """The best that is known about a mate within `plies`. Both numbers are 1 if nothing is."""
    cdef Finding found = Finding(hand, 1, 1, 0, NO_CYCLE)
    cdef Entry* bucket = bucket_of(table, key)
    cdef Entry* entry
    cdef int i
    for i in range(BUCKET):
        entry = &bucket[i]
        if entry.key == 0:
            break
        if entry.key != key:
            continue
        if entry.proof == 0:
            if entry.plies <= plies and hand_covers(hand, entry.hand):
                found = Finding(entry.hand, 0, SOLVED, entry.plies, NO_CYCLE)
                plies = entry.plies - 1  # go on, for a shorter one
        elif found.proof == 0:
            continue
        elif entry.disproof == 0:
            if entry.plies >= plies and hand_covers(entry.hand, hand):
                return Finding(hand, SOLVED, 0, entry.plies, entry.cycle)
        elif entry.hand == hand:
            found.proof, found.disproof = entry.proof, entry.disproof
    return found


cdef inline bint outdates(const Finding* new, Hand hand, const Entry* old) noexcept nogil:
    if old.proof and old.disproof:
        return old.hand == hand
    if old.proof == 0:
        return new.proof == 0 and new.plies <= old.plies and hand_covers(old.hand, new.hand)
    return new.disproof == 0 and new.plies >= old.plies and hand_covers(new.hand, old.hand)


cdef inline void record(
    Table* table, uint64_t key, Hand hand, const Finding* found, uint64_t work
) noexcept nogil:
    cdef Entry* bucket = bucket_of(table, key)
    cdef Entry* chosen = bucket
    cdef uint32_t worth, least = 0xFFFFFFFFU
    cdef int i
    for i in range(BUCKET):
        if bucket[i].key == 0 or (bucket[i].key == key and outdates(found, hand, &bucket[i])):
            chosen = &bucket[i]
            work += chosen.work
            break
        worth = (bucket[i].work + 1) << 4 * (bucket[i].proof == 0)
        worth += (bucket[i].age == table.age) << 24
        if worth < least:
            chosen, least = &bucket[i], worth
    chosen[0] = Entry(
        key, found.hand, found.proof, found.disproof, found.plies, found.cycle,
        min(work, <uint64_t>0xFFFF), table.age,
    )
