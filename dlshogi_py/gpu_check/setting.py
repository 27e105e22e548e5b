"""What a run is done on, and the networks that it uses."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from dlshogi_py import bundled
from dlshogi_py.calibration.quantizer import Quantizer
from dlshogi_py.gpu_check.checks import CheckFailed, some_positions
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.onnx_model.record import Form, store_record
from dlshogi_py.util.files import write_whole

BUNDLED = "bundled"
_FORMS: dict[str, Form] = {"int8": "accurate", "symmetric": "symmetric"}


@dataclass(frozen=True)
class Setting:
    folder: Path  # for networks and runs
    device: int
    # With no GPU: Triton's interpreter, `native` and torch on the CPU, and everything tiny.
    stand_ins: bool
    working: list[str]  # the ways that have passed their check, such as "triton int8"

    @property
    def batch_size(self) -> int:
        return 2 if self.stand_ins else 256

    @property
    def seconds(self) -> float:
        """Of one timing."""
        return 0.01 if self.stand_ins else 0.15

    def player(self) -> tuple[str, str]:
        """The back end and precision for the parts that play games: INT8, if the GPU has it."""
        if self.stand_ins:  # the interpreter would take hours
            return "native", "int8"
        ways = [way.split() for way in self.working if not way.startswith("torch")]
        for wanted in ("int8", "fp16", "fp32"):
            for backend in (backend for backend, form in ways if form == wanted):
                return backend, wanted
        raise CheckFailed("no back end has passed its check")

    def checkpoint(self, network: str) -> Path:
        from dlshogi_py.network.checkpoint import save_checkpoint, save_untrained
        from dlshogi_py.network.weight_files import open_weights

        path = self.folder / f"{network}.pt"
        if network == BUNDLED and not path.exists():
            save_checkpoint(path, open_weights(bundled.WEIGHTS))
        return path if path.exists() else save_untrained(path, network)

    def model(self, network: str, form: str) -> Path:
        """`form` is as in a way's name. An INT8 file runs as written, so each form has a file."""
        source = bundled.NETWORK if network == BUNDLED else self.folder / f"{network}.onnx"
        if not source.exists():
            from dlshogi_py.training.export import export

            export(self.checkpoint(network), source)
        if form not in _FORMS:
            return source
        if not (path := self.folder / f"{network}.{form}.onnx").exists():
            write_whole(path, _quantized(source, _FORMS[form]).SerializeToString())
        return path

    def load(self, way: str, network: str) -> Evaluator:
        backend, form = way.split()
        path = self.checkpoint(network) if backend == "torch" else self.model(network, form)
        request = Request(
            backend,
            {"symmetric": "int8", "compiled": "fp16"}.get(form, form),
            0 if backend == "native" else self.batch_size,
            devices=(self.device,),
            compile=form == "compiled",
        )
        evaluator = load_evaluator(path, request)
        info = evaluator.info
        gave_way = backend != "torch" and info.precision != request.precision
        if gave_way or not (evaluator.on_gpu or self.stand_ins or backend == "native"):
            evaluator.close()
            raise CheckFailed(f"it runs {info.precision} on {info.device}; see `dlshogi-py doctor`")
        return evaluator


def _quantized(source: Path, form: Form) -> onnx.ModelProto:
    """Only its speed and its sums matter here, so the slow fitting of its weights is left out."""
    quantizer = Quantizer(load_model(source), some_positions(64), "minmax", form=form)
    model = quantizer.rough(quantizer.layers)
    store_record(model, {"form": form})
    return model
