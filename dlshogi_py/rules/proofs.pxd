# The mate solver's table. Positions with one board share a key, and so a run of entries. A mate
# found with a smaller hand, or ruled out with a larger one, then settles the others.
#
# It starts small, so that a short problem stays in the processor's cache, and doubles as it fills.
# At its full size, each new entry takes the place of one that took little work.
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from dlshogi_py.rules.core cimport Hand, hand_covers

cdef enum:
    ANY_LENGTH = 60000  # `plies` of a disproof that holds for mates of every length
    NO_CYCLE = 60000
    SOLVED = 2000000000  # the number that stands for infinity
    FIRST_SIZE = 2048  # entries
    SAMPLE = 8  # the entries of which one is collected


cdef struct Finding:
    Hand hand  # the attacker's: the least that a proof needs, or the most that a disproof allows
    uint32_t proof  # roughly how many more nodes would prove a mate: 0 if it is proved
    uint32_t disproof
    # A proof mates within this many, and a disproof rules out this many. While the position is
    # open, it is the least depth at which it has been met, or ANY_LENGTH if it has not.
    uint16_t plies
    # A disproof holds only while the path down to this depth stays the same. An open position has
    # 0 here if it has such a disproof on some path.
    uint16_t cycle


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
    uint32_t size, most  # entries, now and at its full size
    uint32_t used  # at most half of them, so that runs stay short
    uint64_t draws  # chooses where to collect
    uint8_t age  # entries from earlier problems still count, but are the first to go


cdef inline bint is_open(const Finding* found) noexcept nogil:
    return found.proof != 0 and found.disproof != 0


cdef inline uint32_t home_of(Table* table, uint64_t key) noexcept nogil:
    return (key >> 32) * table.size >> 32


cdef inline uint32_t following(Table* table, uint32_t place) noexcept nogil:
    return place + 1 if place + 1 < table.size else 0


cdef inline void look_up(Table* table, uint64_t key, int plies, Finding* found) noexcept nogil:
    """Improve `found`, a first guess for its hand, by what is known of a mate within `plies`."""
    cdef Hand hand = found.hand
    cdef uint32_t place = home_of(table, key)
    cdef Entry* entry = &table.entries[place]
    while entry.key:
        if entry.key != key:
            pass
        elif entry.proof == 0:
            if entry.plies <= plies and hand_covers(hand, entry.hand):
                found[0] = Finding(entry.hand, 0, SOLVED, entry.plies, NO_CYCLE)
                plies = entry.plies - 1  # go on, for a shorter one
        elif found.proof == 0:
            pass
        elif entry.disproof == 0:
            if entry.plies >= plies and hand_covers(entry.hand, hand):
                found[0] = Finding(entry.hand, SOLVED, 0, entry.plies, entry.cycle)
                return
        elif entry.hand == hand:
            found[0] = Finding(hand, entry.proof, entry.disproof, entry.plies, entry.cycle)
        place = following(table, place)
        entry = &table.entries[place]


cdef inline bint outdates(const Finding* new, Hand hand, const Entry* old) noexcept nogil:
    if old.proof and old.disproof:
        return old.hand == hand
    if old.proof == 0:
        return new.proof == 0 and new.plies <= old.plies and hand_covers(old.hand, new.hand)
    return new.disproof == 0 and new.plies >= old.plies and hand_covers(new.hand, old.hand)


cdef inline bint resize(Table* table, uint32_t size, bint keep) noexcept nogil:
    """False, with nothing changed, if there is no memory."""
    cdef Entry* old = table.entries
    cdef Entry* entries = <Entry*>calloc(size, sizeof(Entry))
    cdef uint32_t i, place, count = table.size if keep else 0
    if entries == NULL:
        return False
    table.entries, table.size, table.used = entries, size, table.used if keep else 0
    for i in range(count):
        if old[i].key:
            place = home_of(table, old[i].key)
            while entries[place].key:
                place = following(table, place)
            entries[place] = old[i]
    free(old)
    return True


cdef inline void remove(Table* table, uint32_t gap) noexcept nogil:
    """Later entries move up, since a search for a key ends at the first empty place."""
    cdef uint32_t home, place = following(table, gap)
    while table.entries[place].key:
        home = home_of(table, table.entries[place].key)
        if (home <= gap or home > place) if gap < place else (place < home <= gap):
            table.entries[gap], gap = table.entries[place], place
        place = following(table, place)
    table.entries[gap].key = 0
    table.used -= 1


cdef inline void collect_one(Table* table) noexcept nogil:
    cdef uint32_t worth, least = 0xFFFFFFFFU, chosen = 0
    cdef int seen = 0
    cdef Entry* entry
    table.draws += 0x9E3779B97F4A7C15ULL
    cdef uint32_t place = home_of(table, table.draws)
    while seen < SAMPLE:
        entry = &table.entries[place]
        if entry.key:
            seen += 1
            worth = (entry.work + 1) << 4 * (entry.proof == 0) | (entry.age == table.age) << 24
            if worth < least:
                chosen, least = place, worth
        place = following(table, place)
    remove(table, chosen)


cdef inline void record(
    Table* table, uint64_t key, Hand hand, const Finding* found, uint64_t work
) noexcept nogil:
    """`hand` is the position's own."""
    if 2 * table.used >= table.size:
        if table.size == table.most or not resize(table, min(2 * table.size, table.most), True):
            table.most = table.size
            collect_one(table)
    cdef uint32_t place = home_of(table, key)
    cdef Entry* entry = &table.entries[place]
    while entry.key and not (entry.key == key and outdates(found, hand, entry)):
        place = following(table, place)
        entry = &table.entries[place]
    cdef uint16_t plies = found.plies, cycle = found.cycle
    if entry.key == 0:
        table.used += 1
    else:
        work += entry.work
        if is_open(found):
            plies, cycle = min(plies, entry.plies), min(cycle, entry.cycle)
    entry[0] = Entry(
        key, found.hand, found.proof, found.disproof, plies, cycle, min(work, <uint64_t>0xFFFF),
        table.age,
    )
