"""Runs a single fused step on `native`, on tensors that the test supplies."""

import numpy as np

from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import Kind, Step, Tensor
from dlshogi_py.inference.native.kernels import Runner
from dlshogi_py.inference.native.layout import lay_out
from dlshogi_py.inference.native.weights import padded

_GUARD = 4096  # bytes after the memory that the program asks for


def supplied(rows, channels, *, levels=False, **more):
    """A tensor whose step is never run."""
    return Tensor(Step(Kind.HANDS, rows, channels, **more), levels)


def run_step(step, values, kernels, *, packed=None, beside=(), result=np.float32):
    """`values` has [positions, rows, channels] for each input. `result` np.int16 gives levels."""
    count = len(packed if packed is not None else next(iter(values.values())))
    out = Tensor(step, levels=result == np.int16)
    steps = [*{x.step: None for x in step.inputs}, step, Step(Kind.COPY, 1, 1, out), *beside]
    program = lay_out(steps, count, kernels=kernels)
    memory, slot = aligned_bytes(program.memory_bytes + _GUARD), Slot.allocate(count)
    memory[:] = 0xFF  # NaN, in a float that is read before it is written

    def view(tensor, dtype):
        shape = (count, tensor.step.rows, padded(tensor.step.channels))
        return memory[program.places[tensor] :].view(dtype)[: np.prod(shape)].reshape(shape)

    for tensor in step.inputs:
        whole = view(tensor, np.int16 if tensor.levels else np.float32)
        whole[:] = 7  # a step leaves any finite number in its padded channels
        whole[..., : tensor.step.channels] = values[tensor]
    if packed is not None:
        slot.packed[:] = packed
    Runner(program, memory, slot).run(count, steps.index(step), 1)
    assert (memory[-_GUARD:] == 0xFF).all()
    assert np.isfinite(view(out, result)).all()
    return view(out, result)[..., : step.channels]
