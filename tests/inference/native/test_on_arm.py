"""What .ci/arm checks under qemu, besides test_sums.py and test_steps.py."""

import os
from pathlib import Path

import numpy as np
import pytest

from dlshogi_py import Board, Engine, bundled
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import BEST, PORTABLE
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import load_model

MODEL = os.environ.get("DLSHOGI_PY_ARM_MODEL")
pytestmark = pytest.mark.skipif(not MODEL, reason="only .ci/arm runs this")


def test_the_intended_kernels_are_chosen():
    assert BEST.name == os.environ["DLSHOGI_PY_ARM_KERNELS"]


def test_a_network_agrees_with_the_portable_kernels():
    packed = pack_positions(next(iter_positions(bundled.POSITIONS))[:3])
    ours, portable = (
        NativeEvaluator(load_model(Path(MODEL)), Request(threads=1), kernels=kernels).run(packed)
        for kernels in (BEST, PORTABLE)
    )
    for a, b in zip(ours, portable, strict=True):
        np.testing.assert_allclose(a, b, atol=0.02)


def test_the_engine_plays_a_move():
    with Engine(MODEL, options={"Backend": "native", "Threads": 1}) as engine:
        assert (engine.info.precision, engine.info.device) == ("int8", BEST.device)
        assert engine.analyze(Board(), nodes=20).best_move in ("2g2f", "7g7f")
