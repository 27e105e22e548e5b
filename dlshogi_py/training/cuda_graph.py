"""A step's forward and backward passes as one CUDA graph.

They are hundreds of small kernels, and Python takes longer to launch each than a GPU takes to run
it. The optimiser stays outside the graph: it is a few fused kernels, and its rate changes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor, cuda
from torch.cuda import memory

from dlshogi_py.util.errors import first_line
from dlshogi_py.util.notes import notify

# Sets every parameter's gradient from a batch that is on the device, and returns the losses.
Passes = Callable[[Sequence[Tensor]], Tensor]
_EAGER_STEPS = 3  # cuDNN and cuBLAS allocate and tune in their first runs, which no graph can hold


def _end_capture(device: int, pool: tuple[int, int]) -> None:
    """After a failed capture, torch's allocator may go on as if it were under way.

    It would then never give memory back. Where torch has ended the capture itself, these raise.
    """
    with suppress(RuntimeError):
        memory._cuda_endAllocateToPool(device, pool)  # type: ignore[attr-defined]
        memory._cuda_releasePool(device, pool)  # type: ignore[attr-defined]


class GraphedPasses:
    """Called like `passes`, with batches of one shape. If the capture fails, it runs them as is."""

    def __init__(self, passes: Passes, device: torch.device) -> None:
        self._passes = passes
        self._stream = cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._calls = 0
        self._captured: tuple[cuda.CUDAGraph, list[Tensor], Tensor] | None = None

    @property
    def captured(self) -> bool:
        return self._captured is not None

    def __call__(self, batch: Sequence[Tensor]) -> Tensor:
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            return self._warm_up(batch)
        if self._calls == _EAGER_STEPS + 1:
            self._capture(batch)
        if self._captured is None:
            return self._passes(batch)
        graph, inputs, losses = self._captured
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return losses.clone()  # the next replay writes over them

    def _warm_up(self, batch: Sequence[Tensor]) -> Tensor:
        """A real step, on the stream that will be captured: libraries keep state for each."""
        self._stream.wait_stream(cuda.current_stream())
        with cuda.stream(self._stream):
            losses = self._passes(batch)
        cuda.current_stream().wait_stream(self._stream)
        return losses.clone()

    def _capture(self, batch: Sequence[Tensor]) -> None:
        """A capture records kernels and runs none, so one that fails has changed no weight."""
        pool = cuda.graph_pool_handle()
        try:
            inputs, graph = [tensor.clone() for tensor in batch], cuda.CUDAGraph()
            # The outer block restores the current stream, which a failed capture does not.
            with (
                cuda.stream(self._stream),
                cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"),
            ):
                losses = self._passes(inputs)
        except RuntimeError as error:
            _end_capture(self._stream.device_index, pool)
            notify(f"training without a CUDA graph, which is slower: {first_line(error)}")
        else:
            self._captured = graph, inputs, losses
