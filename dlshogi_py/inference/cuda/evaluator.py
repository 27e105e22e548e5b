"""What the `tensorrt` and `triton` evaluators share: lanes on one or more GPUs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from dlshogi_py.inference.cuda.batches import DEFAULT_BATCH_SIZE, lanes_for, padded_sizes
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.lane import Lane, Network
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.util.notes import notify


class CudaEvaluator(Evaluator):
    on_gpu = True

    def __init__(self, request: Request, cuda: Cuda) -> None:
        self.batch_size = request.batch_size or DEFAULT_BATCH_SIZE
        self.padded_sizes = padded_sizes(self.batch_size)
        self._request, self._cuda = request, cuda
        self._owned = ExitStack()
        self._lane_of: dict[Slot, Lane] = {}

    @abstractmethod
    def _load(self, gpu: Gpu, owned: ExitStack) -> Callable[[], Network]:
        """Put the network on `gpu`, which is current. The result gives each lane its handle."""

    def _open(self, gpus: Sequence[Gpu]) -> None:
        lanes: list[Lane] = []
        with ExitStack() as owned:

            def add_lane(gpu: Gpu, network: Network) -> Lane:
                lanes.append(Lane(self._cuda, network, gpu.index, self.batch_size))
                owned.callback(lanes[-1].close)
                return lanes[-1]

            for gpu in gpus:
                self._cuda.call("cudaSetDevice", gpu.index)
                network = self._load(gpu, owned)
                for _ in range(lanes_for(add_lane(gpu, network()), self._request) - 1):
                    add_lane(gpu, network())
            self._owned = owned.pop_all()
        for fault in dict.fromkeys(lane.capture_fault for lane in lanes if lane.capture_fault):
            notify(f"running without CUDA graphs, which is slower: {fault}")
        self.lanes = [lane.slots for lane in lanes]
        self._lane_of = {slot: lane for lane in lanes for slot in lane.slots}

    def submit(self, slot: Slot, count: int) -> None:
        self._lane_of[slot].submit(slot, count)

    def wait(self, slot: Slot) -> None:
        self._lane_of[slot].wait(slot)

    def close(self) -> None:
        self.lanes, self._lane_of = [], {}
        self._owned.close()
