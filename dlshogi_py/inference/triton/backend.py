"""Our own kernels on one or more NVIDIA GPUs."""

from collections.abc import Callable
from contextlib import ExitStack

import triton

from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.cuda.evaluator import CudaEvaluator
from dlshogi_py.inference.cuda.lane import Network
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.network import TritonNetwork
from dlshogi_py.inference.triton.program import program_of
from dlshogi_py.inference.triton.tuning import tune
from dlshogi_py.onnx_model.model import Model


class TritonEvaluator(CudaEvaluator):
    def __init__(self, model: Model, request: Request, cuda: Cuda, gpus: list[Gpu]) -> None:
        super().__init__(request, cuda)
        self.hand_planes = model.hand_planes
        self._program = program_of(model, self.batch_size)
        self._open(gpus)
        device = f"{' + '.join(gpu.name for gpu in gpus)} (triton {triton.__version__})"
        precision = self._program.precision
        self.info = EvaluatorInfo("triton", device, precision, str(model.path), model.sha256)

    def _load(self, gpu: Gpu, owned: ExitStack) -> Callable[[], Network]:
        network = TritonNetwork(self._program, self._cuda, gpu, self._request)
        owned.callback(network.close)
        tune(network, self._program, self.padded_sizes, gpu, self._request)
        return lambda: network
