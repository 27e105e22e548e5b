"""A strict FAKE of TensorRT, the CUDA runtime and NVIDIA's driver, computing with ONNX Runtime.

It tests this project's logic, and shows nothing about NVIDIA's libraries. Work on a stream is
put off until something waits for it, so a missing wait gives stale results. Misuse is an
AssertionError; the failures that the real libraries report are set up through `fail`.
"""

import ctypes
import enum
import importlib.machinery
import itertools
import json
import sys
import threading
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from dlshogi_py.inference.cuda import driver
from dlshogi_py.inference.triton.description import Triton
from dlshogi_py.onnx_model.reference import open_session

_SCRATCH_BYTES = 4096


class FakeDriver:
    def __init__(self, machine):
        self._machine = machine

    def cuInit(self, flags):
        return self._machine.driver_status or (0 if self._machine.gpus else 100)

    def cuDriverGetVersion(self, result):
        result[0] = self._machine.driver_version
        return 0

    def cuDeviceGetCount(self, result):
        result[0] = len(self._machine.gpus)
        return 0

    def cuDeviceGet(self, result, index):
        result[0] = index
        return 0

    def cuDeviceGetName(self, result, size, device):
        result.value = self._machine.gpus[device][0].encode()
        return 0

    def cuDeviceGetAttribute(self, result, attribute, device):
        result[0] = self._machine.gpus[device][{75: 1, 76: 2}[attribute]]
        return 0

    def cuGetErrorString(self, status, result):
        result[0] = b"invalid argument"
        return 0

    def cuModuleLoadData(self, result, code):
        result[0] = self._machine.create("module", code=code)
        return 0

    def cuModuleGetFunction(self, result, module, name):
        result[0] = self._machine.find(module.value, "module").handle
        return 0

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == 8
        self._machine.find(function.value, "module").shared_bytes = value
        return int(value > self._machine.shared_bytes)

    def cuModuleUnload(self, module):
        del self._machine.live[self._machine.find(module.value, "module").handle]
        return 0

    def cuLaunchKernel(self, function, blocks, *rest):
        *_, shared_bytes, stream, arguments, extra = rest
        module = self._machine.find(function.value, "module")
        assert len(rest) == 9 and shared_bytes <= module.shared_bytes and extra is None
        count = ctypes.c_int32.from_address(arguments[0]).value
        addresses = [ctypes.c_uint64.from_address(at).value for at in arguments[1:]]

        def run():
            assert module.handle in self._machine.live, "a kernel runs after it was unloaded"
            self._machine.run_kernel(module.code, blocks, count, addresses)

        self._machine.enqueue(stream.value, run)
        return 0


class FakeCudaRuntime:
    CUDART_VERSION = 13000
    cudaError_t = enum.IntEnum(
        "cudaError_t",
        {
            "cudaSuccess": 0,
            "cudaErrorMemoryAllocation": 2,
            "cudaErrorStreamCaptureInvalidated": 901,
        },
    )
    cudaMemcpyKind = enum.Enum(
        "cudaMemcpyKind", "cudaMemcpyHostToDevice cudaMemcpyDeviceToHost cudaMemcpyDeviceToDevice"
    )
    cudaStreamCaptureMode = enum.Enum("cudaStreamCaptureMode", "cudaStreamCaptureModeThreadLocal")
    cudaStreamNonBlocking = cudaEventBlockingSync = cudaHostAllocPortable = 1
    cudaEventDisableTiming = 2

    def __init__(self, machine):
        self._machine = machine

    def cudaGetErrorString(self, status):
        return 0, {2: b"out of memory", 901: b"the capture is invalid"}[status]

    def cudaSetDevice(self, index):
        assert 0 <= index < len(self._machine.gpus)
        self._machine.thread.device = index
        return (0,)

    def cudaMalloc(self, size):
        return self._allocate("device", size)

    def cudaHostAlloc(self, size, flags):
        return self._allocate("host", size)

    def cudaFree(self, address):
        users = [c for c in self._machine.contexts if address in c._addresses.values()]
        assert self._machine.fail or not users, "memory freed under a live context"
        streams = [x for x in self._machine.live.values() if x.kind == "stream"]
        own = [x for x in streams if x.handle < self._machine.live[address].after][-1]
        assert own.done == len(own.work), "memory freed under work in flight"
        return self._free(address, "device")

    def cudaFreeHost(self, address):
        return self._free(address, "host")

    def cudaStreamCreateWithFlags(self, flags):
        return self._create("stream", work=[], done=0, capture=None)

    def cudaStreamDestroy(self, stream):
        return self._free(stream, "stream")

    def cudaStreamSynchronize(self, stream):
        found = self._machine.find(stream, "stream")
        assert found.capture is None, "waiting during a capture"
        self._drain(found, len(found.work))
        return (0,)

    def cudaStreamQuery(self, stream):
        self._machine.find(stream, "stream").queried = True
        return (600,)  # not ready

    def cudaEventCreateWithFlags(self, flags):
        return self._create("event", mark=None)

    def cudaEventDestroy(self, event):
        return self._free(event, "event")

    def cudaEventRecord(self, event, stream):
        found = self._machine.find(stream, "stream")
        self._machine.find(event, "event").mark = found, len(found.work)
        return (0,)

    def cudaEventSynchronize(self, event):
        self._drain(*self._machine.live[event].mark)
        return (0,)

    def cudaMemsetAsync(self, address, value, size, stream):
        self._machine.enqueue(stream, lambda: self._machine.bytes(address, size).fill(value))
        return (0,)

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        up = kind is self.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._machine.find(target, "device" if up else "host")
        memory = self._machine.bytes
        if up and source not in self._machine.live:  # CUDA takes ordinary memory at the call
            staged = np.frombuffer(ctypes.string_at(source, size), np.uint8)
            self._machine.enqueue(stream, lambda: np.copyto(memory(target, size), staged))
            return (0,)
        self._machine.find(source, "host" if up else "device")
        self._machine.bytes_back += 0 if up else size
        self._machine.enqueue(stream, lambda: np.copyto(memory(target, size), memory(source, size)))
        return (0,)

    def cudaMemcpy2DAsync(
        self, target, target_pitch, source, source_pitch, width, rows, kind, stream
    ):
        assert kind is self.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        assert width <= min(target_pitch, source_pitch)

        def table(address, pitch):
            self._machine.find(address, "device")
            return self._machine.bytes(address, rows * pitch).reshape(rows, pitch)[:, :width]

        tables = table(target, target_pitch), table(source, source_pitch)
        self._machine.enqueue(stream, lambda: np.copyto(*tables))
        return (0,)

    def cudaStreamBeginCapture(self, stream, mode):
        self._machine.find(stream, "stream").capture = []
        return (0,)

    def cudaStreamEndCapture(self, stream):
        found = self._machine.find(stream, "stream")
        work, found.capture = found.capture, None
        assert work is not None
        if None in work:
            return self.cudaError_t.cudaErrorStreamCaptureInvalidated, 0
        return self._create("graph", work=work)

    def cudaGraphDestroy(self, graph):
        return self._free(graph, "graph")

    def cudaGraphInstantiate(self, graph, flags):
        return self._create("executable", work=self._machine.find(graph, "graph").work)

    def cudaGraphExecDestroy(self, executable):
        return self._free(executable, "executable")

    def cudaGraphLaunch(self, executable, stream):
        self._machine.graph_launches += 1
        for step in self._machine.find(executable, "executable").work:
            self._machine.enqueue(stream, step)
        return (0,)

    def _create(self, kind, handle=None, **fields):
        return 0, self._machine.create(kind, handle, **fields)

    def _allocate(self, kind, size):
        if self._machine.fails(f"allocate {kind}"):
            return self.cudaError_t.cudaErrorMemoryAllocation, 0
        block = np.full(size + 256, 0xAB, np.uint8)
        self._machine.blocks.append(block)  # kept, so that a stale view fails a test, not Python
        memory = block[-block.ctypes.data % 256 :][:size]
        return self._create(kind, memory.ctypes.data, memory=memory)

    def _free(self, handle, kind):
        self._machine.find(handle, kind)
        del self._machine.live[handle]
        return (0,)

    def _drain(self, stream, until):
        while stream.done < until:
            stream.work[stream.done]()
            stream.done += 1


class FakeLogger:
    Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING")


class FakeTensor:
    __slots__ = ("name", "shape")

    def __init__(self, name, shape):
        self.name, self.shape = name, shape


class FakeNetwork:
    def __init__(self, machine):
        self._machine, self._content = machine, b""
        self._graph = onnx.GraphProto()

    num_inputs = property(lambda self: len(self._graph.input))
    num_outputs = property(lambda self: len(self._graph.output))

    def get_input(self, index):
        return self._tensor(self._graph.input[index])

    def get_output(self, index):
        return self._tensor(self._graph.output[index])

    def _tensor(self, value):
        shape = [dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim]
        return FakeTensor(value.name, shape)


class FakeParserError:
    def desc(self):
        return "an operator is not supported"


class FakeParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def get_error(self, index):
        return FakeParserError()

    def parse(self, content):
        if self._network._machine.fails("parse"):
            return False
        model = onnx.load_model_from_string(content)
        onnx.checker.check_model(model, full_check=True)
        self._network._content, self._network._graph = content, model.graph
        return True


class FakeProfile:
    def set_shape(self, name, smallest, best, largest):
        assert name == "packed" and smallest <= best == largest
        self._bounds = smallest[0], largest[0]


class FakeTimingCache:
    def __init__(self, content):
        self._content = content

    def serialize(self):
        return b"timed"


class FakeConfig:
    __slots__ = ("_machine", "_profiles", "num_compute_capabilities", "profiling_verbosity")

    def __init__(self, machine):
        self._machine, self._profiles = machine, []

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._bounds)
        return len(self._profiles) - 1

    def clear_flag(self, flag):
        assert flag is self._machine.module.BuilderFlag.TF32

    def create_timing_cache(self, content):
        assert self._machine.product == "tensorrt", "deprecated in TensorRT-RTX"
        return FakeTimingCache(content)

    def set_timing_cache(self, cache, ignore_mismatch):
        assert ignore_mismatch is False
        self._machine.timings_seen.append(cache._content)
        return not (cache._content and self._machine.fails("set_timing_cache"))

    def set_compute_capability(self, capability, index):
        assert self._machine.product == "tensorrt_rtx" and index < self.num_compute_capabilities
        return True


class FakeBuilder:
    def __init__(self, machine, logger):
        self._machine = machine
        machine.register(logger)
        if machine.fails("Builder"):
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags):
        assert flags == 1 << self._machine.module.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return FakeNetwork(self._machine)

    def create_builder_config(self):
        return FakeConfig(self._machine)

    def create_optimization_profile(self):
        return FakeProfile()

    def build_serialized_network(self, network, config):
        if self._machine.fails("build_serialized_network"):
            return None
        self._machine.builds += 1
        for text in self._machine.warnings:
            self._machine.logger.log(FakeLogger.Severity.WARNING, text)
        header = json.dumps([self._machine.signature(), config._profiles])
        return header.encode() + b"\n" + network._content


class FakeRuntime:
    def __init__(self, machine, logger):
        self._machine = machine
        machine.register(logger)

    def deserialize_cuda_engine(self, content):
        if self._machine.fails("deserialize_cuda_engine"):
            return None
        header, _, graph = content.partition(b"\n")
        signature, profiles = json.loads(header)
        assert signature == self._machine.signature(), "an engine for another GPU or version"
        return FakeEngine(self._machine, onnx.load_model_from_string(graph), profiles)


class FakeRuntimeCache:
    def __init__(self, machine):
        self._machine = machine

    def deserialize(self, content):
        self._machine.kernels_seen.append(content)
        return not self._machine.fails("deserialize")

    def serialize(self):
        return b"compiled"


class FakeRuntimeConfig:
    __slots__ = (
        "_machine",
        "_strategy",
        "cuda_graph_strategy",
        "dynamic_shapes_kernel_specialization_strategy",
    )

    def __init__(self, machine):
        self._machine = machine

    def create_runtime_cache(self):
        return FakeRuntimeCache(self._machine)

    def set_runtime_cache(self, cache):
        return not self._machine.fails("set_runtime_cache")

    def set_execution_context_allocation_strategy(self, strategy):
        self._strategy = strategy


class FakeEngine:
    device_memory_size_v2 = _SCRATCH_BYTES

    def __init__(self, machine, model, profiles):
        self._machine, self._profiles, self._device = machine, profiles, machine.device
        self._session = open_session(model, threads=1, optimize=False)

    def create_runtime_config(self):
        return FakeRuntimeConfig(self._machine)

    def create_execution_context(self, settings):
        strategy = settings
        if self._machine.product == "tensorrt_rtx":
            assert settings.dynamic_shapes_kernel_specialization_strategy.name == "EAGER"
            assert settings.cuda_graph_strategy.name == "WHOLE_GRAPH_CAPTURE"
            strategy = settings._strategy
        assert strategy is self._machine.module.ExecutionContextAllocationStrategy.USER_MANAGED
        if self._machine.fails("create_execution_context"):
            return None
        context = FakeContext(self._machine, self)
        self._machine.contexts.add(context)
        return context


class FakeContext:
    def __init__(self, machine, engine):
        self._machine, self._engine = machine, engine
        self._addresses, self._bounds, self._rows, self._warm = {}, None, None, False

    def set_optimization_profile_async(self, profile, stream):
        self._machine.find(stream, "stream")
        self._bounds = self._engine._profiles[profile]
        return not self._machine.fails("set_optimization_profile_async")

    def set_input_shape(self, name, shape):
        assert name == "packed" and self._bounds[0] <= shape[0] <= self._bounds[1]
        self._rows, self._warm = shape[0], False
        self._machine.tuned_for[shape[0]] = self._bounds[1]
        return not self._machine.fails("set_input_shape")

    def get_tensor_shape(self, name):
        wider = self._machine.fails("get_tensor_shape")
        return [self._rows, {"output_policy": 2187, "output_value": 1}[name] + wider]

    def set_tensor_address(self, name, address):
        assert address % 256 == 0 and self._machine.find(address, "device")
        self._addresses[name] = address
        return not self._machine.fails("set_tensor_address")

    def set_device_memory(self, address, size):
        assert len(self._machine.bytes(address, size)) >= _SCRATCH_BYTES
        self._addresses["scratch"] = address

    def execute_async_v3(self, stream):
        machine, session, rows = self._machine, self._engine._session, self._rows
        assert machine.device == self._engine._device
        assert set(self._addresses) == {"packed", "output_policy", "output_value", "scratch"}
        capturing = machine.find(stream, "stream").capture is not None
        assert self._warm or not capturing, "the first run cannot be captured"
        assert not capturing or machine.product == "tensorrt", "RTX makes graphs of its own"
        if machine.fails("execute_async_v3"):
            if capturing:
                machine.enqueue(stream, None)  # which spoils the capture
            return False
        self._warm = True
        addresses, alive, device = dict(self._addresses), weakref.ref(self), machine.device

        def compute():
            assert machine.fail or alive(), "the context is gone"
            machine.batches.append(rows)
            machine.running_on = device
            packed = machine.bytes(addresses["packed"], rows * 664).reshape(rows, 664)
            packed = machine.spoil(packed)
            names = ["output_policy", "output_value"]
            for name, result in zip(names, session.run(names, {"packed": packed}), strict=True):
                target = machine.bytes(addresses[name], result.nbytes)
                ctypes.memmove(target.ctypes.data, result.ctypes.data, result.nbytes)

        machine.enqueue(stream, compute)
        return True


class FakeMachine:
    """Installs the fakes in place of NVIDIA's modules, and records what is done with them."""

    def __init__(self, monkeypatch, product="tensorrt", version="10.16.1.11"):
        self.product = product
        self.gpus = [("Fake GPU A", 8, 9), ("Fake GPU B", 8, 6)]
        self.fail = {}  # a step's name, and which of its calls fails, from 1
        self.spoil = lambda packed: packed  # what the engine makes of its input
        self.driver_version, self.driver_status = 13000, 0
        self.builds = self.graph_launches = self.bytes_back = 0
        self.shared_bytes = 100 << 10
        self.tuned_for = {}  # each size of batch, and the size that its profile is tuned for
        self.warnings = []  # given at each build
        self.batches, self.timings_seen, self.kernels_seen, self.blocks = [], [], [], []
        self.live = {}
        self.contexts = weakref.WeakSet()
        self.handles = itertools.count(1)
        self.thread = threading.local()
        self.logger = None

        module = self.module = ModuleType(product)
        module.__spec__ = importlib.machinery.ModuleSpec(product, None)
        module.__version__ = version
        module.ILogger, module.OnnxParser = FakeLogger, FakeParser
        module.Builder = lambda logger: FakeBuilder(self, logger)
        module.Runtime = lambda logger: FakeRuntime(self, logger)
        flag = {"STRONGLY_TYPED": int(version.startswith("10."))}
        module.NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", flag)
        members = {"ExecutionContextAllocationStrategy": "USER_MANAGED"}
        members["ProfilingVerbosity"] = "DETAILED"
        if product == "tensorrt_rtx":
            members["ComputeCapability"] = "CURRENT"
            members["CudaGraphStrategy"] = "WHOLE_GRAPH_CAPTURE"
            members["DynamicShapesKernelSpecializationStrategy"] = "EAGER"
        else:
            members["BuilderFlag"] = "TF32"
        for name, member in members.items():
            setattr(module, name, enum.Enum(name, member))
        monkeypatch.setattr(driver, "open_library", lambda: FakeDriver(self))
        for name in ("tensorrt", "tensorrt_rtx"):
            monkeypatch.setitem(sys.modules, name, module if name == product else None)
        # support/fake_kernels.py adds the other back end, for the tests that want it.
        monkeypatch.setattr(Triton, "is_installed", lambda _: False)
        monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", FakeCudaRuntime(self))
        utilities = SimpleNamespace(get_cuda_native_handle=int)
        monkeypatch.setitem(sys.modules, "cuda.bindings.utils", utilities)

    @property
    def device(self):
        return getattr(self.thread, "device", 0)

    def create(self, kind, handle=None, **fields):
        serial = next(self.handles)
        handle = handle or serial
        self.live[handle] = SimpleNamespace(
            kind=kind, device=self.device, handle=handle, after=serial, **fields
        )
        return handle

    def register(self, logger):
        """As in TensorRT, the first logger is the one that hears everything."""
        self.logger = self.logger or logger

    def signature(self):
        return [self.product, self.module.__version__, *self.gpus[self.device]]

    def fails(self, step):
        if step not in self.fail:
            return False
        self.fail[step] -= 1
        if self.fail[step] == 0:
            self.logger.log(FakeLogger.Severity.ERROR, f"{step} broke\nwith a second line")
            self.logger.log(FakeLogger.Severity.ERROR, "a consequence")
        return self.fail[step] == 0

    def find(self, handle, kind):
        found = self.live.get(handle)
        assert found is not None and found.kind == kind, f"not a live {kind}"
        assert kind == "host" or found.device == self.device, f"a {kind} of another GPU"
        return found

    def bytes(self, address, size):
        assert address in self.live, "memory used after it was freed"
        assert 0 < size <= len(self.live[address].memory), "past the end of a buffer"
        return self.live[address].memory[:size]

    def enqueue(self, stream, step):
        found = self.find(stream, "stream")
        (found.work if found.capture is None else found.capture).append(step)
