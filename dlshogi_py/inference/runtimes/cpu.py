"""What the back ends on general CPU runtimes share."""

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.unpack import unpack_into
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.rules.planes import BOARD_PLANES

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
