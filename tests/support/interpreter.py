"""Triton's interpreter, with a check that every load and store stays in its memory."""

import importlib

import numpy as np
import pytest


def use_interpreter(monkeypatch):
    """Whether a kernel is interpreted is settled when it is defined, so they are defined again."""
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    from dlshogi_py.inference.triton import kernels

    importlib.reload(kernels)


def watch_memory(monkeypatch, arrays):
    """A GPU would fault, or quietly read something else. `arrays()` are all that may be touched."""
    from triton.runtime.interpreter import InterpreterBuilder

    def watch(name, mask_index):
        original = getattr(InterpreterBuilder, name)

        def watched(self, pointers, *rest):
            used = pointers.data[np.broadcast_to(rest[mask_index].data, pointers.data.shape) != 0]
            if used.size:
                low, high = int(used.min()), int(used.max())
                spans = ((x.ctypes.data, x.ctypes.data + x.nbytes) for x in arrays())
                assert any(start <= low and high < end for start, end in spans), "out of bounds"
            return original(self, pointers, *rest)

        monkeypatch.setattr(InterpreterBuilder, name, watched)

    watch("create_masked_load", 0)
    watch("create_masked_store", 1)
