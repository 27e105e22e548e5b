"""How large the search's batches are, for it and for whatever times a back end on its behalf."""

import math

from dlshogi_py.inference.evaluator import Evaluator

# Playouts fill whole batches once the tree has this many visits for each row of every slot.
_VISITS_A_ROW = 128
# Where the search calls a back end directly, a small batch costs little speed. There n rows wait
# for n * n times this many visits, so a larger size only lets the batches go on growing.
_VISITS_A_DIRECT_ROW = 64


def batch_plan(size: int, slots: int, *, padded: bool, direct: bool = False) -> tuple[int, int]:
    """`full_at` and `prefetch_step`, for `Search.gather`."""
    visits = _VISITS_A_DIRECT_ROW * size if direct else _VISITS_A_ROW
    # A GPU pads each batch anyway, and takes little longer for a quarter of one than for a row.
    # On a CPU every row costs the same, so nothing is prefetched.
    return visits * size * slots, math.ceil(size / 4) if padded else 0


def rows_at(evaluator: Evaluator, visits: float) -> int:
    """The playouts of a batch in a tree of that size, as `Search.gather_rows` has them."""
    size, slots = evaluator.batch_size, sum(map(len, evaluator.lanes))
    direct = evaluator.direct_runner(evaluator.lanes[0][0]) is not None
    full_at, _ = batch_plan(size, slots, padded=False, direct=direct)
    rows = int(size * math.sqrt(visits / full_at) + 0.5)
    return min(size, max(rows, evaluator.rows_as_quick_as_one))
