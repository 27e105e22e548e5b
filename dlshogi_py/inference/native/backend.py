"""The evaluator: one program, shared by threads that each take a batch of their own."""

from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.fused.fusion import fuse
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import INTEGER_KINDS
from dlshogi_py.inference.native.kernel_sets import BEST, KernelSet
from dlshogi_py.inference.native.kernels import Runner
from dlshogi_py.inference.native.layout import lay_out
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.onnx_model.simplify import simplify
from dlshogi_py.util.notes import notify

_FEW_WEIGHTS = 2_000_000  # a small network has fewer


class NativeEvaluator(Evaluator):
    def __init__(self, model: Model, request: Request, *, kernels: KernelSet = BEST) -> None:
        self.steps = fuse(simplify(model.proto))
        self.hand_planes = model.hand_planes
        weights = sum(step.weights.size for step in self.steps if step.weights is not None)
        group = kernels.small_network_batch if weights < _FEW_WEIGHTS else kernels.batch
        # A large network spends one row's time on reading its weights, so a second row is free.
        self.rows_as_quick_as_one = 1 if weights < _FEW_WEIGHTS else 2
        self.batch_size = request.batch_size or group
        program = lay_out(self.steps, min(group, self.batch_size), kernels=kernels)
        # A thread does its own computing, so more of them than cores would pass `Threads`.
        count = min(request.lanes or request.cores, request.cores)
        if count < request.cores:
            notify(
                f"native uses one core for each search thread, so it uses only {count} of the "
                f"{request.cores} cores; UCT_Threads=0 uses them all"
            )
        self.lanes = [[Slot.allocate(self.batch_size)] for _ in range(count)]
        self.runners = {
            slot: Runner(program, aligned_bytes(program.memory_bytes), slot)
            for (slot,) in self.lanes
        }
        precision = "int8" if {step.kind for step in self.steps} & INTEGER_KINDS else "fp32"
        self.info = EvaluatorInfo(
            "native", kernels.device, precision, str(model.path), model.sha256
        )

    def submit(self, slot: Slot, count: int) -> None:
        self.runners[slot].run(count)

    def wait(self, slot: Slot) -> None:
        """The work was done in `submit`."""

    def direct_runner(self, slot: Slot) -> Runner:
        return self.runners[slot]
