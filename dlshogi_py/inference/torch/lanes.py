"""One search thread's share of a torch device."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from dlshogi_py.inference.cuda.batches import SLOTS_A_LANE, padded_sizes
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.rules.features import LABELS, PACKED_BYTES

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]


def _buffers(
    rows: int, logits: torch.dtype, device: torch.device, *, pinned: bool = False
) -> list[Tensor]:
    return [
        torch.zeros(shape, dtype=dtype, device=device, pin_memory=pinned)
        for shape, dtype in (
            ((rows, PACKED_BYTES), torch.uint8),
            ((rows, LABELS), logits),
            ((rows,), torch.float32),
        )
    ]


class PlainLane:
    """For the CPU and MPS: the calling thread does the work."""

    def __init__(
        self,
        forward: Forward,
        device: torch.device,
        batch_size: int,
        *,
        padded: bool,
        turn: AbstractContextManager[object],
    ) -> None:
        self._forward, self._device, self._turn = forward, device, turn
        self.slots = [Slot.allocate(batch_size)]
        # Where each new shape costs a compilation, all of them are met before play.
        self._sizes = padded_sizes(batch_size) if padded else []
        for size in self._sizes:
            self.submit(self.slots[0], size)

    def submit(self, slot: Slot, count: int) -> None:
        rows = next((size for size in self._sizes if size >= count), count)
        with self._turn, torch.no_grad():
            policy, value = self._forward(torch.from_numpy(slot.packed[:rows]).to(self._device))
            slot.policy[:count] = policy[:count].cpu().numpy()
            slot.value[:count] = value[:count].cpu().numpy()

    def wait(self, slot: Slot) -> None:
        """The work was done in `submit`."""

    def close(self) -> None:
        """Nothing is in flight."""


class GraphLane:
    """For CUDA: a stream, pinned slots, and a graph for each size, all on the same buffers."""

    def __init__(
        self, forward: Forward, device: torch.device, batch_size: int, logits: torch.dtype
    ) -> None:
        self._forward = forward  # a graph does not keep the weights alive
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._host: dict[Slot, list[Tensor]] = {}
        self._done = {}
        for _ in range(SLOTS_A_LANE):
            tensors = _buffers(
                batch_size, logits, torch.device("cpu"), pinned=device.type == "cuda"
            )
            slot = Slot(*(tensor.numpy() for tensor in tensors))
            self._host[slot] = tensors
            self._done[slot] = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        self.slots = list(self._host)

        torch.cuda.synchronize(device)  # the weights were copied on another stream
        # Graphs may share a pool in any order here: each leaves its results outside it.
        pool = torch.cuda.graph_pool_handle()
        self._graphs = {}
        with torch.cuda.device(device), torch.cuda.stream(self._stream), torch.no_grad():
            self._buffers = _buffers(batch_size, logits, device)
            for size in padded_sizes(batch_size):
                for _ in range(3):  # libraries allocate and tune in their first runs
                    self._compute(size)
                graph = self._graphs[size] = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool, self._stream, "thread_local"):
                    self._compute(size)

    def _compute(self, rows: int) -> None:
        packed, *targets = self._buffers
        for target, result in zip(targets, self._forward(packed[:rows]), strict=True):
            target[:rows].copy_(result)

    def submit(self, slot: Slot, count: int) -> None:
        host, device = self._host[slot], self._buffers
        with torch.cuda.stream(self._stream):
            device[0][:count].copy_(host[0][:count], non_blocking=True)
            next(graph for size, graph in self._graphs.items() if size >= count).replay()
            for target, source in zip(host[1:], device[1:], strict=True):
                target[:count].copy_(source[:count], non_blocking=True)
            self._done[slot].record(self._stream)

    def wait(self, slot: Slot) -> None:
        self._done[slot].synchronize()

    def close(self) -> None:
        self._stream.synchronize()
