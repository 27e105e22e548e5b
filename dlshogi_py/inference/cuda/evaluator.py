"""What the `tensorrt` and `triton` evaluators share: lanes on one or more GPUs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from dlshogi_py.inference.cuda.batches import (
    DEFAULT_BATCH_SIZE,
    SLOTS_A_LANE,
    lanes_for,
    padded_sizes,
)
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.runtime import Cuda, Launch, Stream
from dlshogi_py.inference.evaluator import Evaluator, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.rules.features import LABELS, PACKED_BYTES
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify


class Network(Protocol):
    """What a lane runs between its copies."""

    scratch_bytes: int
    logits: DTypeLike  # the type that it writes them in
    captures_itself: bool  # whether it makes CUDA graphs of its own

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        """A function that puts one run of `rows` positions on the stream."""

    def release(self) -> None:
        """Drop whatever points at the lane's memory."""


def row_bytes(logits: DTypeLike) -> dict[str, int]:
    """What one position takes in each of a lane's buffers."""
    policy = LABELS * np.dtype(logits).itemsize
    return {PACKED_INPUT: PACKED_BYTES, OUTPUTS[0]: policy, OUTPUTS[1]: 4}


class Lane:
    """One search thread's share of a GPU: a stream, its buffers, and a CUDA graph for each size.

    Its work runs in order on one stream, so its slots and sizes share device memory.
    """

    def __init__(self, cuda: Cuda, network: Network, device: int, batch_size: int) -> None:
        self._cuda, self._stream = cuda, Stream(cuda, device)
        self._launches: dict[int, Launch] = {}
        self.capture_fault: str | None = None  # why it runs without CUDA graphs, if it does
        try:
            self._set_up(network, batch_size)
        except BaseException:
            self.close()
            raise

    def _set_up(self, network: Network, batch_size: int) -> None:
        stream = self._stream
        self.slots = [
            Slot(
                stream.pinned_zeros((batch_size, PACKED_BYTES), np.uint8),
                stream.pinned_zeros((batch_size, LABELS), network.logits),
                stream.pinned_zeros((batch_size,), np.float32),
            )
            for _ in range(SLOTS_A_LANE)
        ]
        self._done = {slot: stream.event() for slot in self.slots}
        self._buffers = {
            name: stream.device_zeros(batch_size * size)
            for name, size in row_bytes(network.logits).items()
        }
        scratch = stream.device_zeros(network.scratch_bytes)
        stream.on_close(network.release)

        for size in padded_sizes(batch_size):
            launch = network.prepare(size, self._buffers, scratch, stream.address)
            launch()  # the first run of a shape does work that cannot be captured
            stream.synchronize()
            if network.captures_itself:
                launch()  # so that it does so now, and not on the clock
            elif self.capture_fault is None:
                try:
                    launch = stream.captured(launch)
                except UserError as error:  # some layers cannot be captured, and still run
                    self.capture_fault = str(error)
            self._launches[size] = launch

    def submit(self, slot: Slot, count: int) -> None:
        stream, buffers = self._stream, self._buffers
        stream.select()
        stream.upload(buffers[PACKED_INPUT], slot.packed[:count])
        next(launch for size, launch in self._launches.items() if size >= count)()
        stream.download(slot.policy[:count], buffers[OUTPUTS[0]])
        stream.download(slot.value[:count], buffers[OUTPUTS[1]])
        stream.record(self._done[slot])

    def wait(self, slot: Slot) -> None:
        self._cuda.call("cudaEventSynchronize", self._done[slot])

    def close(self) -> None:
        self._stream.close()
        self._launches.clear()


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
