"""What the back ends on general CPU runtimes share, and the plainest of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.unpack import unpack_into
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import open_session
from dlshogi_py.onnx_model.simplify import free_batch
from dlshogi_py.rules.planes import BOARD_PLANES
from dlshogi_py.util.errors import UserError, first_line

# A batch should be long beside the cost of calling a runtime, and no longer: larger ones weaken
# the search and delay `stop`. Weights times batch size is a fair measure of its length.
_WEIGHTS_A_BATCH = 4_000_000


def batch_size_for(weights: int) -> int:
    return min(32, max(2, round(_WEIGHTS_A_BATCH / max(weights, 1))))


def _preferred_batch_size(model: Model) -> int:
    return batch_size_for(sum(int(np.prod(x.dims)) for x in model.proto.graph.initializer))


class CpuEvaluator(Evaluator):
    """One slot a lane, and the cores shared out between lanes: separate batches scale best."""

    def __init__(self, model: Model, request: Request) -> None:
        self.hand_planes = model.hand_planes
        self.batch_size = size = request.batch_size or _preferred_batch_size(model)
        self.slots = [Slot.allocate(size) for _ in range(request.lanes or request.cores)]
        self.lanes = [[slot] for slot in self.slots]
        self._planes = {
            slot: [np.zeros((size, n, 9, 9), np.float32) for n in (BOARD_PLANES, model.hand_planes)]
            for slot in self.slots
        }
        self._shown = {slot: np.zeros_like(slot.packed) for slot in self.slots}

    def unpack(self, slot: Slot, count: int) -> dict[str, NDArray[np.float32]]:
        input1, input2 = self._planes[slot]
        unpack_into(slot.packed[:count], self._shown[slot], input1, input2)
        return {"input1": input1[:count], "input2": input2[:count]}


class OnnxRuntimeEvaluator(CpuEvaluator):
    """ONNX Runtime on the CPU: the reference. It computes an INT8 file exactly, in floats."""

    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        # Each calling thread computes too, and the session's own pool is shared between them.
        helpers = max(0, request.cores - len(self.lanes))
        self._session = open_session(
            free_batch(model.proto), threads=1 + helpers, optimize=not model.is_int8
        )
        self._bindings: dict[tuple[Slot, int], Any] = {}
        self.simulated = model.is_int8
        precision = "int8" if model.is_int8 else "fp32"
        device = "CPU, simulating integers" if model.is_int8 else "CPU"
        self.info = EvaluatorInfo("onnxruntime", device, precision, str(model.path), model.sha256)

    def submit(self, slot: Slot, count: int) -> None:
        try:
            inputs = self.unpack(slot, count)
            if (binding := self._bindings.get((slot, count))) is not None:
                self._session.run_with_iobinding(binding)
            else:
                self._run_and_bind(slot, count, inputs)
        except Exception as error:  # its exception types share no base class
            raise UserError(f"{self.info.model} does not run: {first_line(error)}") from error

    def _run_and_bind(self, slot: Slot, count: int, inputs: dict[str, NDArray[np.float32]]) -> None:
        """The first run shows the outputs' shapes. Later ones then write straight to the slot."""
        binding, outputs = self._session.io_binding(), self._session.run(OUTPUTS, inputs)
        for name, planes in inputs.items():
            binding.bind_input(name, "cpu", 0, np.float32, planes.shape, planes.ctypes.data)
        for name, found, buffer in zip(OUTPUTS, outputs, (slot.policy, slot.value), strict=True):
            buffer[:count] = found.reshape(buffer[:count].shape)
            binding.bind_output(name, "cpu", 0, np.float32, found.shape, buffer.ctypes.data)
        self._bindings[slot, count] = binding
