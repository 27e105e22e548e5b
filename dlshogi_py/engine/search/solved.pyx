"""Enters the mate solver's proofs in a search, which may be running."""

from dlshogi_py.engine.search.children cimport child_for
from dlshogi_py.engine.search.node cimport Node
from dlshogi_py.engine.search.playout cimport Step, back_up, enter, spread_proof
from dlshogi_py.engine.search.proof cimport BY_MATE
from dlshogi_py.engine.search.search cimport Search
from dlshogi_py.engine.search.tree cimport MAX_DEPTH

MAX_MATE_PLIES = 63  # which leaves a proof room to grow on its way up


def add_mate(Search search not None, line, int plies):
    cdef Step[MAX_DEPTH + 1] steps
    cdef Node* child
    cdef int depth = 0
    if not (0 < plies <= MAX_MATE_PLIES and plies % 2 and len(line) <= MAX_DEPTH):
        raise ValueError("that is not the length of a mate, or of a line")
    # It goes down as a visit in flight, so that nothing on its way can be pruned.
    enter(steps, &search.tree.root, NULL, 1)
    try:
        for move in line:
            child = child_for(&search.tree.pool, steps[depth].node, move)
            if child == NULL:
                return
            depth += 1
            enter(&steps[depth], child, &steps[depth - 1], 1)
        spread_proof(&search.tree.pool, &steps[depth], BY_MATE + plies)
    finally:
        while depth >= 0:
            back_up(&steps[depth], 0)
            depth -= 1
