"""A FAKE GPU for the trainer: CPU tensors, on the code paths that CUDA takes.

It tests this project's logic, and shows nothing about CUDA. As in a real capture, the fake records
operations and changes no tensor that existed before, and reading a value on the host is an error.
A replay repeats the operations on the recorded memory.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dlshogi_py.training.devices import Device

_HOST_READ = torch.ops.aten._local_scalar_dense.default


def _tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


class Operations(TorchDispatchMode):
    """The operations that would each be a launch on a GPU, outside any replay."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if not operation.is_view and not FakeGraph.replaying:
            self.seen.append(operation)
        return operation(*arguments, **keywords or {})


class _Capture(TorchDispatchMode):
    def __init__(self, steps, most):
        super().__init__()
        self._steps, self._most = steps, most
        self._known, self.earlier = set(), []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation is _HOST_READ or len(self._steps) == self._most:
            raise RuntimeError("operation not permitted when stream is capturing")
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (arguments, keywords or {}))
        for tensor in _tensors(given):
            if tensor.untyped_storage().data_ptr() not in self._known:
                self._known.add(tensor.untyped_storage().data_ptr())
                self.earlier.append((tensor.untyped_storage(), tensor.untyped_storage().clone()))
        result = operation(*arguments, **keywords or {})
        outputs = [x.detach() for x in _tensors(result)]
        self._known.update(x.untyped_storage().data_ptr() for x in outputs)
        if not operation.is_view:
            self._steps.append((operation, given, outputs))
        return result


class FakeGraph:
    replaying = False

    def __init__(self):
        self.steps = []

    @torch.no_grad()
    def replay(self):
        FakeGraph.replaying = True
        try:
            for operation, (arguments, keywords), outputs in self.steps:
                results = _tensors(operation(*arguments, **keywords))
                for output, result in zip(outputs, results, strict=True):
                    output.copy_(result)
        finally:
            FakeGraph.replaying = False


def install_fake_training_gpu(monkeypatch, capture_fails_after=None):
    """Returns a function that gives the fake device for a precision."""
    open_pools = []

    @contextmanager
    def graph(cuda_graph, pool, stream, capture_error_mode):
        open_pools.append(pool)
        capture = _Capture(cuda_graph.steps, capture_fails_after)
        try:
            with capture:
                yield
            open_pools.remove(pool)  # as torch 2.11 does, only if the capture succeeds
        finally:
            for storage, content in capture.earlier:
                storage.copy_(content)

    stream = SimpleNamespace(wait_stream=lambda other: None, device_index=0)
    fakes = {
        "Stream": lambda device: stream,
        "current_stream": lambda: stream,
        "stream": lambda stream: nullcontext(),
        "CUDAGraph": FakeGraph,
        "graph": graph,
        "graph_pool_handle": lambda: (0, 1),
    }
    assert all(hasattr(torch.cuda, name) for name in fakes)
    monkeypatch.setattr("dlshogi_py.training.cuda_graph.cuda", SimpleNamespace(**fakes))

    allocator = {
        "_cuda_endAllocateToPool": lambda device, pool: open_pools.remove(pool),
        "_cuda_releasePool": lambda device, pool: None,
    }
    assert all(hasattr(torch.cuda.memory, name) for name in allocator)
    allocator = SimpleNamespace(open_pools=open_pools, **allocator)
    monkeypatch.setattr("dlshogi_py.training.cuda_graph.memory", allocator)

    def pick_device(name, precision="auto"):
        device = Device(torch.device("cpu"), precision)
        device.is_cuda = name == "cuda"
        return device

    monkeypatch.setattr("dlshogi_py.training.devices.pick_device", pick_device)
    return lambda precision="auto": pick_device("cuda", precision)
