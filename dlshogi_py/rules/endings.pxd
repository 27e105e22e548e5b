# Ways for a game to end other than mate. Verdicts are for the side to move.
from dlshogi_py.rules.core cimport Move
from dlshogi_py.rules.position cimport Position


cdef enum Verdict:
    UNDECIDED
    DRAWN
    WON
    LOST


cdef struct Camp:
    bint king_inside  # the king is in the enemy's three ranks
    int pieces  # other pieces there
    int points  # for those and the hand


cdef Camp camp_of(Position* position, int color) noexcept nogil
cdef bint can_declare(Position* position, int points) noexcept nogil
# Whether the last move put a king on the enemy king's starting square.
cdef bint completed_try(Position* position) noexcept nogil
# How often the position has stood, this time included.
cdef int occurrences(Position* position) noexcept nogil
# The rule: the fourth occurrence is a draw, or a loss for a side that checked throughout.
cdef Verdict fourfold(Position* position) noexcept nogil
# To be called on reaching a position that may have stood before.
cdef void note_a_third_time(Position* position) noexcept nogil
# Whether a legal move loses by perpetual check, at once or by the opponent's reply.
cdef bint loses_by_checks(Position* position, Move move) noexcept nogil
# A shortcut: the first recurrence within `look_back` plies counts, and the same board with a
# strictly better or worse hand is a win or a loss. `plies` is set to the length of that cycle.
cdef Verdict recurrence_within(Position* position, int look_back, int* plies) noexcept nogil
# dlshogi's rule for training data: that shortcut over 16 plies, and else the real rule.
cdef Verdict recurrence(Position* position) noexcept nogil
