"""Reads YaneuraOu's .pack and the cache files of dlshogi's trainer as sound hcpe3 games."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.labels cimport append_shares, append_u16, score_of_odds
from dlshogi_py.data.layouts cimport (
    GAME_HEADER_SIZE, MAX_CANDIDATES, UNKNOWN_RESULT, WIN_RATE_SCORES, put_u16, u16,
)
from dlshogi_py.rules.core cimport Move, origin_of, target_of
from dlshogi_py.rules.hcp cimport HCP_SIZE, read_hcp
from dlshogi_py.rules.movegen cimport is_legal
from dlshogi_py.rules.position cimport Position, State, do_move

import tempfile

from dlshogi_py.data.record import FIRST_HCP, RESULT_FLAGS
from dlshogi_py.rules.game import MAX_PLIES

cdef enum:
    LEAST_AFTER_DAMAGE = 4  # moves; a game of fewer is so short that other bytes may pass for one
    OFFSET_SIZE = 8

_PACK_ENDINGS = {
    0: "resignation", 1: "repetition", 2: "move_limit", 3: "unfinished", 4: "time", 5: "foul",
    6: "perpetual_check", 10: "declaration", 11: "impasse", 12: "declaration",
}
_DRAWN = ("repetition", "move_limit", "unfinished", "impasse")
_INDEX_IN_MEMORY = 1 << 24  # bytes


cdef class PackReader:
    cdef object reject
    cdef bytes rest, first_hcp
    cdef object offset  # of `rest` in the file
    cdef bint lost  # a damaged game hides where the next one starts
    cdef vector[State] states
    cdef string game

    def __cinit__(self, reject):
        self.reject, self.rest, self.offset, self.first_hcp = reject, b"", 0, FIRST_HCP
        self.states.resize(MAX_PLIES + 1)

    def feed(self, bytes chunk not None):
        self.rest += chunk
        cdef const uint8_t* data = self.rest
        cdef const char* fault
        cdef Py_ssize_t size = 0, used = 0
        games = []
        while True:
            fault = self.read_game(data + used, len(self.rest) - used, &size)
            if fault != NULL:
                if not self.lost:
                    place = f"the game at byte {self.offset + used}"
                    self.reject("damaged", f"{place} is not pack: {fault.decode()}")
                self.lost = True
                used += 1
            elif size == 0:
                self.rest, self.offset = self.rest[used:], self.offset + used
                return games
            else:
                self.lost = False
                games.append(self.ended(data + used, size))
                used += size

    def finish(self):
        if self.rest and not self.lost:
            self.reject("cut_off", f"is cut off: the game at byte {self.offset} is incomplete")

    cdef tuple ended(self, const uint8_t* data, Py_ssize_t size):
        cdef int result = target_of(u16(data + size - 3))
        ending = _PACK_ENDINGS.get(data[size - 1], "other")
        if (result == 0) != (ending in _DRAWN):  # YaneuraOu's own reader goes by the result alone
            ending = "other"
        self.game[34] = <int>(result | RESULT_FLAGS.get(ending, 0))
        return <bytes>self.game, 1 if data[0] else u16(data + 1 + HCP_SIZE), ending

    cdef const char* read_game(
        self, const uint8_t* data, Py_ssize_t available, Py_ssize_t* size
    ) except? NULL:
        """Sets `size` to that of a sound game, or to 0 if the game is not all there."""
        cdef Position position
        cdef Move move
        cdef size_t plies = 0
        size[0] = 0
        if available == 0:
            return NULL
        if data[0] > 1:
            return "its first byte is not 0 or 1"
        cdef Py_ssize_t at = 1 if data[0] else 1 + HCP_SIZE + 2
        if available < at:
            return NULL
        cdef const uint8_t* hcp = <const uint8_t*>self.first_hcp if data[0] else data + 1
        cdef const char* fault = read_hcp(hcp, &position, &self.states[0])
        if fault != NULL:
            return fault
        self.game.assign(<const char*>hcp, HCP_SIZE)
        self.game.resize(GAME_HEADER_SIZE)
        while True:
            if available < at + 3:
                return NULL
            move = u16(data + at)
            if origin_of(move) == target_of(move):
                break
            if not is_legal(&position, move):
                return "a move played in it is illegal"
            if available < at + 4:
                return NULL
            plies += 1
            if plies == self.states.size():
                return "it has too many moves"
            self.game.append(<const char*>data + at, 4)
            append_u16(&self.game, 1)
            append_u16(&self.game, move)
            append_u16(&self.game, 1)
            do_move(&position, move, &self.states[plies])
            at += 4
        if move > 0x102:
            return "its result is not 0, 1 or 2"
        if self.lost and plies < LEAST_AFTER_DAMAGE:
            return "it has too few moves to vouch for it"
        put_u16(<uint8_t*>&self.game[32], plies)
        size[0] = at + 3
        return NULL


# The labels are sums over `count` occurrences of the position.
cdef packed struct CachedPosition:
    uint8_t hcp[32]
    float value
    float result
    int32_t count


cdef packed struct CachedMove:
    uint16_t move
    uint16_t padding
    float share


cdef class CacheReader:
    cdef object reject, index
    cdef bytes rest
    cdef bytes ends  # of the next positions, from the index
    cdef uint64_t offset  # of `rest` in the file
    cdef uint64_t index_end
    cdef bint lost

    def __cinit__(self, reject):
        self.reject, self.rest, self.ends = reject, b"", b""
        self.index = tempfile.SpooledTemporaryFile(_INDEX_IN_MEMORY)

    def __dealloc__(self):
        if self.index is not None:
            self.index.close()

    def feed(self, bytes chunk not None):
        if self.lost:
            return []
        self.rest += chunk
        if self.index_end == 0:
            if len(self.rest) < 2 * OFFSET_SIZE:
                return []
            self.index_end = int.from_bytes(self.rest[OFFSET_SIZE:2 * OFFSET_SIZE], "little")
            self.drop(2 * OFFSET_SIZE)
        if self.offset < self.index_end:
            size = min(<uint64_t>len(self.rest), self.index_end - self.offset)
            self.index.write(self.rest[:size])
            self.drop(size)
            if self.offset < self.index_end:
                return []
            self.index.seek(0)
        return self.positions()

    def finish(self):
        """The index does not say where the last position ends, so only now can it be read."""
        cdef Py_ssize_t size = len(self.rest)
        games = []
        if self.lost:
            return games
        if self.ends or self.offset < self.index_end or not is_size(size):
            self.reject("cut_off", f"is cut off: the position at byte {self.offset} is incomplete")
        else:
            self.add(self.rest, size, self.offset, games)
        return games

    cdef void drop(self, size_t size) except *:
        self.rest, self.offset = self.rest[size:], self.offset + size

    cdef list positions(self):
        cdef const uint8_t* data = self.rest
        cdef uint64_t end, size, used = 0, available = len(self.rest)
        cdef Py_ssize_t at = 0
        games = []
        while True:
            if at == len(self.ends):
                self.ends, at = self.index.read(OFFSET_SIZE << 13), 0
            if not self.ends:
                self.lost = available - used > largest_size()
                break
            memcpy(&end, <const char*>self.ends + at, OFFSET_SIZE)
            size = end - self.offset - used
            self.lost = not is_size(size)
            if self.lost or used + size > available:
                break
            self.add(data + used, size, self.offset + used, games)
            used, at = used + size, at + OFFSET_SIZE
        self.ends = self.ends[at:]
        self.drop(used)
        if self.lost:
            self.reject("damaged", f"from byte {self.offset} on, it does not fit its own index")
        return games

    cdef void add(self, const uint8_t* data, size_t size, uint64_t offset, list games) except *:
        cdef string game
        cdef const char* fault = cached_game(data, size, &game)
        if fault == NULL:
            games.append(<bytes>game)
        else:
            self.reject("damaged", f"the position at byte {offset} is not cache: {fault.decode()}")


cdef inline size_t largest_size() noexcept:
    return sizeof(CachedPosition) + MAX_CANDIDATES * sizeof(CachedMove)


cdef inline bint is_size(uint64_t size) noexcept:
    return (
        sizeof(CachedPosition) <= size <= largest_size()
        and (size - sizeof(CachedPosition)) % sizeof(CachedMove) == 0
    )


cdef const char* cached_game(const uint8_t* data, size_t size, string* game) except? NULL:
    cdef const CachedPosition* cached = <const CachedPosition*>data
    cdef const CachedMove* listed = <const CachedMove*>(cached + 1)
    cdef int i, count = (size - sizeof(CachedPosition)) // sizeof(CachedMove)
    cdef Move[MAX_CANDIDATES] moves
    cdef double[MAX_CANDIDATES] shares
    cdef double total = 0, times = cached.count, value = cached.value
    cdef Position position
    cdef State state
    cdef const char* fault = read_hcp(cached.hcp, &position, &state)
    if fault != NULL:
        return fault
    # A sum of floats can come out a little too large.
    if not (times > 0 and 0 <= value <= 1.01 * times and 0 <= cached.result <= 1.01 * times):
        return "its value or result is not from 0 to 1"
    for i in range(count):
        moves[i], shares[i] = listed[i].move, listed[i].share
        if not is_legal(&position, moves[i]):
            return "a candidate move in it is illegal"
        if not (isfinite(shares[i]) and shares[i] >= 0):
            return "a candidate's share is not a probability"
        total += shares[i]
    if total == 0:
        return "it has no move"
    if times < 1e5 and abs(total - times) > 0.01 * times:  # longer sums of floats drift
        return "its candidates' shares do not add up to 1"
    game.assign(<const char*>cached.hcp, HCP_SIZE)
    append_u16(game, 1)
    if cached.result == 0 or cached.result == times:
        game.push_back(1 + (position.side ^ (cached.result == 0)))
    else:  # several draws cannot be told from a win and a loss
        game.push_back(0 if times == 1 and cached.result == 0.5 else UNKNOWN_RESULT)
    game.push_back(<char>WIN_RATE_SCORES)
    append_shares(
        game, 0 if 2 * value == times else score_of_odds(value, times - value), moves, shares, count
    )
    return NULL
