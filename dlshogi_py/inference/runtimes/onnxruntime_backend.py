"""ONNX Runtime on the CPU: the reference. It computes an INT8 file exactly, in floats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.evaluator import EvaluatorInfo, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.cpu import CpuEvaluator
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.reference import open_session
from dlshogi_py.onnx_model.simplify import free_batch
from dlshogi_py.util.errors import UserError, first_line


class OnnxRuntimeEvaluator(CpuEvaluator):
    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        # Each calling thread computes too, and the session's own pool is shared between them.
        helpers = max(0, request.cores - len(self.lanes))
        self._session = open_session(
            free_batch(model.proto), threads=1 + helpers, optimize=not model.is_int8
        )
        self._bindings: dict[tuple[Slot, int], Any] = {}
        self.simulated = model.is_int8
        precision = "int8" if model.is_int8 else "fp32"
        device = "CPU, simulating integers" if model.is_int8 else "CPU"
        self.info = EvaluatorInfo("onnxruntime", device, precision, str(model.path), model.sha256)

    def submit(self, slot: Slot, count: int) -> None:
        try:
            inputs = self.unpack(slot, count)
            if (binding := self._bindings.get((slot, count))) is not None:
                self._session.run_with_iobinding(binding)
            else:
                self._run_and_bind(slot, count, inputs)
        except Exception as error:  # its exception types share no base class
            raise UserError(f"{self.info.model} does not run: {first_line(error)}") from error

    def _run_and_bind(self, slot: Slot, count: int, inputs: dict[str, NDArray[np.float32]]) -> None:
        """The first run shows the outputs' shapes. Later ones then write straight to the slot."""
        binding, outputs = self._session.io_binding(), self._session.run(OUTPUTS, inputs)
        for name, planes in inputs.items():
            binding.bind_input(name, "cpu", 0, np.float32, planes.shape, planes.ctypes.data)
        for name, found, buffer in zip(OUTPUTS, outputs, (slot.policy, slot.value), strict=True):
            buffer[:count] = found.reshape(buffer[:count].shape)
            binding.bind_output(name, "cpu", 0, np.float32, found.shape, buffer.ctypes.data)
        self._bindings[slot, count] = binding

    def wait(self, slot: Slot) -> None:
        """The work was done in `submit`."""
