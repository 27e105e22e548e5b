"""One evaluator for every provider: a session for each padded size, and a thread for each GPU."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.inference.cuda.batches import SLOTS_A_LANE, lanes_for
from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.providers.adapters import Adapter
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT, as_half, to_gpu_form
from dlshogi_py.onnx_model.graph import BATCH, INPUTS, OUTPUTS
from dlshogi_py.onnx_model.linear import WEIGHTED
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import session_options
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import notify, progress

_BATCH_SIZE = 64
_SOFTWARE_BATCH_SIZE = 4  # such an adapter makes a few positions a second
# DirectML allows one call at a time, and all of a process's WebGPU sessions share one queue.
_TURNS = defaultdict[tuple[str, int], threading.Lock](threading.Lock)
_CPP_PLACE = re.compile(r".*\.(?:cc|cpp|h|mm):\d+ [^(]*\([^)]*\)(?: const)? ")


class Provider(Protocol):
    name: str
    provider: str  # ONNX Runtime's name for it
    unpacks: bool  # whether it has the operators that unpack a position's bits

    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> list[Any] | None:
        """Aim a session at that adapter. Returns its `providers`, unless `options` holds them."""


class ProviderEvaluator(Evaluator):
    on_gpu = True

    def __init__(
        self,
        model: Model,
        request: Request,
        provider: Provider,
        adapters: Mapping[int, Adapter],
        precision: str,
    ) -> None:
        software = any(adapter.software for adapter in adapters.values())
        size = request.batch_size or (_SOFTWARE_BATCH_SIZE if software else _BATCH_SIZE)
        self.batch_size, self.hand_planes = size, model.hand_planes
        # A variable batch is slow on these providers, and each fixed one holds the weights again.
        self.padded_sizes = sorted({-(-size * quarters // 4) for quarters in (1, 2, 3, 4)})
        device = " + ".join(map(str, adapters.values()))
        self.info = EvaluatorInfo(provider.name, device, precision, str(model.path), model.sha256)
        self._model, self._provider = model, provider
        self._sessions: dict[int, dict[int, Any]] = {}  # by adapter and size
        self._types: dict[int, type[np.floating]] = {}  # that each adapter computes in
        self._threads = {index: ThreadPoolExecutor(1, provider.name) for index in adapters}
        self._running: dict[Slot, Future[None]] = {}
        self._adapter_of: dict[Slot, int] = {}
        self.lanes = []
        try:
            for index in adapters:
                with self._turn(index, "load"):
                    self._open(index, half=precision == "fp16")
                for _ in range(lanes_for(None, request)):
                    lane = [Slot.allocate(size, self._types[index]) for _ in range(SLOTS_A_LANE)]
                    self.lanes.append(lane)
                    self._adapter_of |= dict.fromkeys(lane, index)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _turn(self, index: int, action: str) -> Iterator[None]:
        try:
            with _TURNS[self._provider.name, index]:
                yield
        except UserError:
            raise
        except Exception as error:  # its exception types share no base class
            if "adapterIndex" in str(error):  # the plugin leaves out adapters that it cannot use
                raise UserError(
                    "webgpu cannot use this adapter; update its driver, or change Devices"
                ) from error
            cause = _CPP_PLACE.sub("", str(error).strip().partition("\n")[0])[:300]
            raise UserError(f"{self.info.backend} cannot {action} the model: {cause}") from error

    def _open(self, index: int, *, half: bool) -> None:
        import onnxruntime

        provider, sessions = self._provider, {}
        graph = to_gpu_form(self._model.proto, self.hand_planes, half=half, packed=provider.unpacks)
        content = graph.SerializeToString()
        for done, size in enumerate(self.padded_sizes):
            progress(f"loading the model on {provider.name}", done, len(self.padded_sizes))
            options = session_options(threads=1)
            options.add_free_dimension_override_by_name(BATCH, size)
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
            providers = provider.attach(options, index, graph)
            sessions[size] = onnxruntime.InferenceSession(
                content, options, providers, enable_fallback=False
            )
            self._check_placement(sessions[size])
        self._sessions[index], self._types[index] = sessions, np.float16 if half else np.float32

    def _check_placement(self, session: Any) -> None:
        """ONNX Runtime gives the CPU whatever a provider declines, and does not say so."""
        left = Counter(
            node.op_type
            for part in session.get_provider_graph_assignment_info()
            if part.ep_name != self._provider.provider
            for node in part.get_nodes()
        )
        nodes = ", ".join(f"{count} {kind}" for kind, count in sorted(left.items()))
        if any(name in kind for kind in left for name in WEIGHTED):
            raise UserError(f"{self.info.backend} would leave whole layers to the CPU: {nodes}")
        if left and "on the CPU" not in self.info.device:
            notify(f"{self.info.backend} leaves these nodes to the CPU, which slows it: {nodes}")
            self.info = replace(self.info, device=f"{self.info.device}, with {nodes} on the CPU")

    def submit(self, slot: Slot, count: int) -> None:
        index = self._adapter_of[slot]
        self._running[slot] = self._threads[index].submit(self._compute, index, slot, count)

    def wait(self, slot: Slot) -> None:
        self._running.pop(slot).result()

    def _compute(self, index: int, slot: Slot, count: int) -> None:
        with self._turn(index, "run"):
            policy, value = self._answers(index, slot, count)
            overflowed = not (np.isfinite(policy).all() and np.isfinite(value).all())
            # Before the self-test has passed, it is loading that gives way to FP32.
            if overflowed and self._types[index] is np.float16 and self.self_test is not None:
                self._open(index, half=False)
                device = f"{self.info.device} (FP16 overflowed)"
                self.info = replace(self.info, precision="fp32", device=device)
                policy, value = self._answers(index, slot, count)
        fits = policy.dtype == slot.policy.dtype
        slot.policy[:count], slot.value[:count] = policy if fits else as_half(policy), value

    def _answers(self, index: int, slot: Slot, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        size = next(size for size in self.padded_sizes if size >= count)
        feed: dict[str, NDArray[Any]] = {PACKED_INPUT: slot.packed[:size]}
        if not self._provider.unpacks:
            planes = unpack_planes(slot.packed[:size], self.hand_planes)
            feed = {n: x.astype(self._types[index]) for n, x in zip(INPUTS, planes, strict=True)}
        policy, value = self._sessions[index][size].run(OUTPUTS, feed)
        return policy[:count], value.reshape(-1)[:count]

    def close(self) -> None:
        self.lanes = []
        for index, thread in self._threads.items():
            thread.shutdown()
            with _TURNS[self._provider.name, index]:
                self._sessions.pop(index, None)
