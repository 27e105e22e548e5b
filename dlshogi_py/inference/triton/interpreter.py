"""Runs the GPU's kernels on the CPU, in Triton's interpreter. It is for checking, and is slow."""

import threading
from collections.abc import Mapping

import numpy as np
import triton
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton import kernels
from dlshogi_py.inference.triton.program import CONSTANTS, SCRATCH, Call, Variant, program_of
from dlshogi_py.inference.triton.tiles import Tile
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model

_BATCH_SIZE = 8
_TURN = threading.Lock()  # the interpreter keeps its state in globals


def interpret(
    variant: Variant, tile: Tile, programs: int, count: int, addresses: Mapping[str, int]
) -> None:
    def pointer(name: str, item: str) -> object:
        # The interpreter makes these itself only from torch's tensors.
        kind = tl.str_to_ty(f"*{item}", None)
        return tl.tensor(TensorHandle(np.array([addresses[name]], np.uint64), kind), kind)

    pointers = {name: item and pointer(name, item) for name, item in variant.items}
    with _TURN, np.errstate(all="ignore"):  # as on a GPU, an overflow is no error
        getattr(kernels, variant.kernel)[(programs,)](count, **pointers, **tile.settings(variant))


def _large_tile(variant: Variant, count: int) -> Tile:
    """The interpreter's cost is mostly by the operation, whatever its size."""
    if variant.kernel == "attention":
        return Tile(128, max(16, triton.next_power_of_2(variant["SIZE"])))
    m, n = (triton.next_power_of_2(x) for x in (count * variant["ROWS"], variant["WIDTH"]))
    if variant.kernel == "gather":
        return Tile(min(m, 1024), min(n, 256))
    return Tile(min(m, 1024), min(n, 256), min(triton.next_power_of_2(variant["DEPTH"]), 512))


def run_call(call: Call, count: int, blocks: Mapping[str, int], tile: Tile | None = None) -> None:
    tile = tile or _large_tile(call.variant, count)
    programs = tile.programs(call.variant, count)
    interpret(call.variant, tile, programs, count, call.addresses(blocks))


class InterpretedEvaluator(Evaluator):
    simulated = True

    def __init__(self, model: Model, request: Request) -> None:
        self.hand_planes = model.hand_planes
        self.batch_size = request.batch_size or _BATCH_SIZE
        self._program = program_of(model, self.batch_size)
        self._scratch = aligned_bytes(self._program.scratch_bytes)
        self.lanes = [[Slot.allocate(self.batch_size, np.float16)]]
        device = f"CPU, in the interpreter of Triton {triton.__version__}"
        precision = self._program.precision
        self.info = EvaluatorInfo("triton", device, precision, str(model.path), model.sha256)

    def submit(self, slot: Slot, count: int) -> None:
        arrays = {
            CONSTANTS: self._program.constants,
            SCRATCH: self._scratch,
            PACKED_INPUT: slot.packed,
            OUTPUTS[0]: slot.policy,
            OUTPUTS[1]: slot.value,
        }
        blocks = {name: array.ctypes.data for name, array in arrays.items()}
        for call in self._program.calls:
            run_call(call, count, blocks)
