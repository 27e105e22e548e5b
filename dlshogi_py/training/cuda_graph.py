"""A step's forward and backward passes as one CUDA graph.

They are hundreds of small kernels, and Python takes longer to launch each than a GPU takes to run
it. The optimiser stays outside the graph: it is a few fused kernels, and its rate changes.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, cuda

from dlshogi_py.errors import first_line

# Sets every parameter's gradient from a batch that is on the device, and returns the losses.
Passes = Callable[[Sequence[Tensor]], Tensor]
_EAGER_STEPS = 3  # cuDNN and cuBLAS allocate and tune in their first runs, which no graph can hold


class GraphedPasses:
    """Called like `passes`, with batches of one shape. If the capture fails, it runs them as is."""

    def __init__(self, passes: Passes, device: torch.device, notify: Callable[[str], None]) -> None:
        self._passes, self._notify = passes, notify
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
        try:
            inputs, graph = [tensor.clone() for tensor in batch], cuda.CUDAGraph()
            # The outer block restores the current stream, which a failed capture does not.
            with (
                cuda.stream(self._stream),
                cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                losses = self._passes(inputs)
        except RuntimeError as error:
            self._notify(f"training without a CUDA graph, which is slower: {first_line(error)}")
        else:
            self._captured = graph, inputs, losses
