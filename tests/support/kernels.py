"""The native back end's sets of kernels, as test parameters."""

import pytest

from dlshogi_py.inference.native.backend import BEST
from dlshogi_py.inference.native.layout import Kernels

KERNELS = [
    pytest.param(each, id=each.name, marks=pytest.mark.skipif(each > BEST, reason="an older CPU"))
    for each in Kernels
]
