"""A FAKE of torch's streams, events and CUDA graphs, on CPU tensors.

It tests this project's logic, and shows nothing about CUDA. Work on a stream is put off until
something waits for it, and a graph repeats the recorded operations on the recorded memory.
"""

import threading
from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dlshogi_py.inference.torch import backend as torch_backend

_thread = threading.local()


class _Recorder(TorchDispatchMode):
    def __init__(self, steps):
        super().__init__()
        self._steps = steps

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        def step():
            return operation(*arguments, **keywords or {})

        if operation is torch.ops.aten.copy_.default:
            self._steps.append(step)
            return arguments[0]
        result = step()
        if not operation.is_view and isinstance(result, torch.Tensor):
            self._steps.append(lambda: result.copy_(step()))
        return result


class FakeStream:
    def __init__(self, device):
        self._work, self._done = [], 0

    def synchronize(self):
        self._drain(len(self._work))

    def _drain(self, until):
        while self._done < until:
            self._work[self._done]()
            self._work[self._done] = None
            self._done += 1


class FakeEvent:
    def __init__(self, blocking):
        self._mark = None

    def record(self, stream):
        self._mark = stream, len(stream._work)

    def synchronize(self):
        stream, until = self._mark
        stream._drain(until)


class FakeGraph:
    def __init__(self):
        self._steps = []

    def replay(self):
        _thread.stream._work.extend(self._steps)


@contextmanager
def _stream(stream):
    _thread.stream = stream
    with _Recorder(stream._work):
        yield
    _thread.stream = None


@contextmanager
def _graph(graph, pool, stream, mode):
    assert stream is _thread.stream and stream._work, "a capture needs a run before it"
    start = len(stream._work)
    yield
    graph._steps = stream._work[start:]
    del stream._work[start:]


def install_fake_torch_cuda(monkeypatch, name="Fake GPU A"):
    fakes = {
        "Stream": FakeStream,
        "Event": FakeEvent,
        "CUDAGraph": FakeGraph,
        "stream": _stream,
        "graph": _graph,
        "device": lambda device: nullcontext(),
        "synchronize": lambda device: None,
        "graph_pool_handle": lambda: (0, 1),
        "get_device_name": lambda device: name,
    }
    cuda = type("FakeCuda", (), {key: staticmethod(fake) for key, fake in fakes.items()})
    assert all(hasattr(torch.cuda, key) for key in fakes)

    class FakeTorch:
        """Only our modules see the fake, since torch's own use the real `torch.cuda`."""

        def __getattr__(self, key):
            return cuda if key == "cuda" else getattr(torch, key)

    for module in ("torch.backend", "torch.lanes"):
        monkeypatch.setattr(f"dlshogi_py.inference.{module}.torch", FakeTorch())
    monkeypatch.setattr(torch_backend, "best_device", lambda: "cuda")
    monkeypatch.setattr(
        torch_backend, "_gpus", lambda indices: [torch.device("cpu")] * len(indices)
    )
