"""One search thread's share of a GPU: a stream, its buffers, and a CUDA graph for each size."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Protocol

import numpy as np

from dlshogi_py.errors import UserError
from dlshogi_py.inference.cuda.batches import SLOTS_A_LANE, padded_sizes
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.rules.features import LABELS, PACKED_BYTES

ROW_BYTES = {PACKED_INPUT: PACKED_BYTES, OUTPUTS[0]: 4 * LABELS, OUTPUTS[1]: 4}
Launch = Callable[[], object]


class Network(Protocol):
    """What a lane runs between its copies."""

    scratch_bytes: int
    captures_itself: bool  # whether it makes CUDA graphs of its own

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        """A function that puts one run of `rows` positions on the stream."""

    def release(self) -> None:
        """Drop whatever points at the lane's memory."""


class Lane:
    """Its work runs in order on one stream, so its slots and sizes share device memory."""

    def __init__(self, cuda: Cuda, network: Network, device: int, batch_size: int) -> None:
        self._cuda, self._network, self._device = cuda, network, device
        self._owned = ExitStack()
        self._stream: Any = None
        self._launches: dict[int, Launch] = {}
        self.capture_fault: str | None = None  # why it runs without CUDA graphs, if it does
        try:
            self._set_up(batch_size)
        except BaseException:
            self.close()
            raise

    def _set_up(self, batch_size: int) -> None:
        call, api, network = self._cuda.call, self._cuda.api, self._network
        call("cudaSetDevice", self._device)
        self._stream = self._own(
            "cudaStreamDestroy", "cudaStreamCreateWithFlags", api.cudaStreamNonBlocking
        )
        self.slots = [self._pinned_slot(batch_size) for _ in range(SLOTS_A_LANE)]
        # A blocking event lets the waiting thread sleep instead of spin.
        flags = api.cudaEventDisableTiming | api.cudaEventBlockingSync
        self._done = {
            slot: self._own("cudaEventDestroy", "cudaEventCreateWithFlags", flags)
            for slot in self.slots
        }
        self._buffers = {}
        for name, size in ROW_BYTES.items():
            address = int(self._own("cudaFree", "cudaMalloc", batch_size * size))
            self._buffers[name] = address
            call("cudaMemsetAsync", address, 0, batch_size * size, self._stream)
        scratch = int(self._own("cudaFree", "cudaMalloc", max(network.scratch_bytes, 1)))
        self._owned.callback(network.release)  # before the memory that it uses

        for size in padded_sizes(batch_size):
            launch = network.prepare(size, self._buffers, scratch, int(self._stream))
            launch()  # the first run of a shape does work that cannot be captured
            call("cudaStreamSynchronize", self._stream)
            if network.captures_itself:
                launch()  # so that it does so now, and not on the clock
            elif self.capture_fault is None:
                try:
                    launch = self._captured(launch)
                except UserError as error:  # some layers cannot be captured, and still run
                    self.capture_fault = str(error)
            self._launches[size] = launch

    def _own(self, destroy: str, create: str, *arguments: object) -> Any:
        handle = self._cuda.call(create, *arguments)
        self._owned.callback(self._cuda.call, destroy, handle)
        return handle

    def _pinned_slot(self, rows: int) -> Slot:
        arrays = []
        for shape, dtype in (
            ((rows, PACKED_BYTES), np.uint8),
            ((rows, LABELS), np.float32),
            ((rows,), np.float32),
        ):
            arrays.append(self._cuda.pinned(shape, dtype))
            self._owned.callback(self._cuda.call, "cudaFreeHost", arrays[-1].ctypes.data)
        return Slot(*arrays)

    def _captured(self, launch: Launch) -> Launch:
        call, api, stream = self._cuda.call, self._cuda.api, self._stream
        mode = api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", stream, mode)
        try:
            launch()
        except BaseException:
            # A broken capture must be ended too, and that fails in turn: keep the first error.
            status, graph = api.cudaStreamEndCapture(stream)
            if status == api.cudaError_t.cudaSuccess:
                call("cudaGraphDestroy", graph)
            raise
        graph = self._own("cudaGraphDestroy", "cudaStreamEndCapture", stream)
        executable = self._own("cudaGraphExecDestroy", "cudaGraphInstantiate", graph, 0)
        return partial(call, "cudaGraphLaunch", executable, stream)

    def submit(self, slot: Slot, count: int) -> None:
        call, stream, kinds = self._cuda.call, self._stream, self._cuda.api.cudaMemcpyKind
        call("cudaSetDevice", self._device)  # the current device belongs to the calling thread
        launch = next(launch for size, launch in self._launches.items() if size >= count)
        source, size = slot.packed.ctypes.data, count * PACKED_BYTES
        target = self._buffers[PACKED_INPUT]
        call("cudaMemcpyAsync", target, source, size, kinds.cudaMemcpyHostToDevice, stream)
        launch()
        for name, array in zip(OUTPUTS, (slot.policy, slot.value), strict=True):
            target, source, size = array.ctypes.data, self._buffers[name], count * ROW_BYTES[name]
            call("cudaMemcpyAsync", target, source, size, kinds.cudaMemcpyDeviceToHost, stream)
        call("cudaEventRecord", self._done[slot], stream)

    def wait(self, slot: Slot) -> None:
        self._cuda.call("cudaEventSynchronize", self._done[slot])

    def close(self) -> None:
        """After a fault on the GPU every call fails, so each step is tried and none raises."""
        stream, self._stream = self._stream, None
        with suppress(UserError), self._owned:
            self._cuda.call("cudaSetDevice", self._device)
            if stream is not None:
                self._cuda.call("cudaStreamSynchronize", stream)
        self._launches.clear()
