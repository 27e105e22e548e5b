"""The native back end's sets of kernels, as test parameters."""

import pytest

from dlshogi_py.inference.native.kernel_sets import AMX, AMX_TWIN, KERNEL_SETS

KERNELS = [
    pytest.param(
        each, id=each.name, marks=pytest.mark.skipif(not each.runs_here, reason="not on this CPU")
    )
    for each in (AMX, AMX_TWIN, *KERNEL_SETS)
]
TILE_KERNELS = KERNELS[:2]
