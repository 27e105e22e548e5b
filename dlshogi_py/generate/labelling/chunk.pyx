"""Some hcpe3 games as numbered positions, and the same games with other labels."""

cimport cython
from libc.math cimport exp, expf, log, lround
from libc.stdint cimport int16_t, uint8_t, uint16_t
from libcpp.algorithm cimport partial_sort, sort
from libcpp.pair cimport pair
from libcpp.string cimport string
from libcpp.vector cimport vector

from dlshogi_py.data.layouts cimport (
    CANDIDATE_SIZE, GAME_HEADER_SIZE, MOVE_SIZE, WIN_RATE_SCORES, put_u16, u16,
)
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.features cimport (
    LABEL_COUNT, PACKED_SIZE, checked_planes, move_label, pack_features,
)
from dlshogi_py.rules.hcp cimport read_hcp
from dlshogi_py.rules.movegen cimport useful_moves
from dlshogi_py.rules.position cimport Position, State, do_move

from dlshogi_py.data.samples import SCORE_SCALE

cdef enum:
    VISITS = 10000  # a policy is stored as visits that add up to about this
    MAX_SCORE = 30000

ctypedef pair[float, Move] Share  # negated, so that sorting puts the largest first


cdef inline int positions_in(const uint8_t* game) noexcept nogil:
    """A game with no move is one position."""
    return max(u16(game + 32), 1)


cdef inline const uint8_t* next_ply(const uint8_t* ply) noexcept nogil:
    return ply + MOVE_SIZE + CANDIDATE_SIZE * u16(ply + 4)


cdef inline void append_u16(string* out, int value) noexcept nogil:
    out.push_back(value & 255)
    out.push_back(value >> 8 & 255)


cdef void add_share(vector[Share]* shares, Move move, float share) noexcept nogil:
    cdef size_t i
    for i in range(shares.size()):
        if shares[0][i].second == move:
            shares[0][i].first -= share
            return
    shares.push_back(Share(-share, move))


cdef void append_policy(
    string* out, const uint8_t* ply, const uint16_t* moves, const float* new, int width,
    float weight,
) noexcept nogil:
    """The count of candidates, and the candidates. `ply` has the old ones, or is NULL."""
    cdef vector[Share] shares
    cdef float old_total = 0, new_total = 0
    cdef int i, kept = 0, count = 0 if ply == NULL else u16(ply + 4)
    for i in range(count):
        old_total += u16(ply + MOVE_SIZE + CANDIDATE_SIZE * i + 2)
    for i in range(width):
        new_total += new[i]
    if ply != NULL and (weight == 0 or new_total == 0):
        out.append(<const char*>ply + 4, 2 + CANDIDATE_SIZE * count)
        return
    weight = weight if old_total else 1
    for i in range(width):
        if new[i] > 0:
            shares.push_back(Share(-weight * new[i] / new_total, moves[i]))
    for i in range(count if weight < 1 else 0):
        add_share(
            &shares, u16(ply + MOVE_SIZE + CANDIDATE_SIZE * i),
            (1 - weight) * u16(ply + MOVE_SIZE + CANDIDATE_SIZE * i + 2) / old_total,
        )
    sort(shares.begin(), shares.end())
    while kept < <int>shares.size() and lround(-VISITS * shares[kept].first):
        kept += 1
    append_u16(out, kept)
    for i in range(kept):
        append_u16(out, shares[i].second)
        append_u16(out, lround(-VISITS * shares[i].first))


cdef int mixed_score(
    int old, double win_rate, double weight, double old_scale, double new_scale
) noexcept nogil:
    """Win rates are mixed, not scores. A score of 0 is none, and so is a win rate of NaN."""
    if win_rate != win_rate or (weight == 0 and old):
        return old
    if old:
        win_rate = weight * win_rate + (1 - weight) / (1 + exp(-old / old_scale))
    if not 0 < win_rate < 1:
        return MAX_SCORE if win_rate > 0 else -MAX_SCORE
    cdef double score = new_scale * log(win_rate / (1 - win_rate))
    return lround(max(min(score, <double>MAX_SCORE), <double>-MAX_SCORE)) or 1


@cython.final
cdef class Chunk:
    cdef list owned  # keeps alive what `games` points at
    cdef vector[const uint8_t*] games
    cdef vector[int] first_numbers
    cdef readonly int count
    # From `pack`: every position's moves end to end, with their labels, and where each one's end.
    cdef vector[Move] moves
    cdef vector[int16_t] labels
    cdef vector[size_t] ends

    def __cinit__(self, games):
        self.owned = list(games)
        for game, number in self.owned:
            self.games.push_back(<bytes?>game)
            self.first_numbers.push_back(number)
            self.count += positions_in(self.games.back())

    def pack(self, int hand_planes, uint8_t[:, ::1] packed):
        cdef vector[State] states
        cdef Position position
        cdef Move[MAX_MOVES] moves
        cdef const uint8_t* data
        cdef int game, ply, i
        checked_planes(hand_planes)
        if len(packed) != self.count or packed.shape[1] != PACKED_SIZE or self.ends.size():
            raise ValueError("the buffer does not match the chunk, or it is packed already")
        with nogil:
            for game in range(<int>self.games.size()):
                states.resize(positions_in(self.games[game]))
                read_hcp(self.games[game], &position, &states[0])
                position.move_number = self.first_numbers[game]
                data = self.games[game] + GAME_HEADER_SIZE
                for ply in range(<int>states.size()):
                    if ply:
                        do_move(&position, u16(data), &states[ply])
                        data = next_ply(data)
                    pack_features(&position, hand_planes, 0, &packed[self.ends.size(), 0])
                    for i in range(useful_moves(&position, moves)):
                        self.moves.push_back(moves[i])
                        self.labels.push_back(move_label(moves[i], position.side))
                    self.ends.push_back(self.moves.size())

    def best_moves(self, const float[:, ::1] logits, uint16_t[:, ::1] moves, float[:, ::1] shares):
        cdef Share[MAX_MOVES] ranked
        cdef size_t start = 0
        cdef int row, i, count, kept, width = moves.shape[1]
        if not (
            len(logits) == len(moves) == len(shares) == <int>self.ends.size()
            and logits.shape[1] == LABEL_COUNT and shares.shape[1] == width
        ):
            raise ValueError("the buffers do not match the packed chunk")
        with nogil:
            for row in range(self.count):
                count = self.ends[row] - start
                for i in range(count):
                    ranked[i] = Share(-logits[row, self.labels[start + i]], self.moves[start + i])
                    if not -1e30 < ranked[i].first < 1e30:
                        raise ArithmeticError("a logit is not a finite number")
                kept, start = min(count, width), self.ends[row]
                partial_sort(&ranked[0], &ranked[0] + kept, &ranked[0] + count)
                for i in range(kept):
                    moves[row, i] = ranked[i].second
                    shares[row, i] = expf(ranked[0].first - ranked[i].first)

    def relabelled(
        self, const uint16_t[:, ::1] moves, const float[:, ::1] shares, const float[::1] win_rates,
        float policy_weight, double value_weight, double old_scale, bint are_win_rates,
    ):
        cdef string out
        cdef const uint8_t* header
        cdef const uint8_t* data
        cdef int game, _ply, old_score, row = 0, width = moves.shape[1]
        cdef bint has_move
        cdef double scale = SCORE_SCALE
        if not (
            len(moves) == len(shares) == len(win_rates) == self.count and shares.shape[1] == width
        ):
            raise ValueError("the labels do not match the chunk")
        with nogil:
            for game in range(<int>self.games.size()):
                header = self.games[game]
                data = header + GAME_HEADER_SIZE
                has_move = u16(header + 32) and u16(data)
                if not has_move and shares[row, 0] == 0:
                    row += 1  # nor did it get one
                    continue
                out.append(<const char*>header, GAME_HEADER_SIZE)
                put_u16(<uint8_t*>&out[out.size() - 4], positions_in(header))
                if value_weight:
                    out[out.size() - 1] = (
                        header[35] & ~WIN_RATE_SCORES | (WIN_RATE_SCORES if are_win_rates else 0)
                    )
                for _ply in range(positions_in(header)):
                    old_score = <int16_t>u16(data + 2) if u16(header + 32) else 0
                    append_u16(&out, u16(data) if has_move else moves[row, 0])
                    append_u16(&out, mixed_score(
                        old_score, win_rates[row], value_weight,
                        scale if header[35] & WIN_RATE_SCORES else old_scale, scale,
                    ))
                    append_policy(
                        &out, data if has_move else NULL, &moves[row, 0], &shares[row, 0], width,
                        policy_weight,
                    )
                    data = next_ply(data) if has_move else data
                    row += 1
        return <bytes>out
