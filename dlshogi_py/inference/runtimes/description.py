"""`openvino` and `onnxruntime`, as loading and `doctor` see them."""

from dlshogi_py.inference.description import ONNX_RUNTIME, Description, Way
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.cpu import OnnxRuntimeEvaluator
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.errors import install_command, require


class OpenVino(Description):
    name = "openvino"
    modules = libraries = ("openvino",)

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        if request.backend == self.name:  # ahead of the slow calibration
            require("openvino", "openvino")
        return self._ways(self._open, {"int8": forms.int8(), "fp32": forms.cpu_floats})

    def _open(self, model: Model, request: Request) -> Evaluator:
        require("openvino", "openvino")
        from dlshogi_py.inference.runtimes.openvino_backend import OpenVinoEvaluator

        return OpenVinoEvaluator(model, request)

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        if not problem or self.versions()[self.name]:
            return super().remedy(problem, device)
        return f"optional; {install_command('openvino')}"


class OnnxRuntime(Description):
    name = "onnxruntime"
    libraries = (ONNX_RUNTIME,)

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        # It only simulates integers, so it runs them only if nothing else is allowed.
        models = {"int8": forms.int8()} if forms.int8_only else {"fp32": forms.cpu_floats}
        return self._ways(OnnxRuntimeEvaluator, models)


DESCRIPTIONS = [OpenVino(), OnnxRuntime()]
