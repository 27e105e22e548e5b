"""PyTorch on CUDA, MPS or the CPU, straight from a checkpoint."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlshogi_py.inference.cuda.batches import DEFAULT_BATCH_SIZE, lanes_for, padded_sizes
from dlshogi_py.inference.evaluator import Evaluator, EvaluatorInfo, Slot
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.runtimes.cpu import batch_size_for
from dlshogi_py.inference.torch.lanes import Forward, GraphLane, PlainLane
from dlshogi_py.network.checkpoint import load_checkpoint
from dlshogi_py.network.folding import folded
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.onnx_model.measure import Outputs
from dlshogi_py.rules.planes import BOARD_PLANES, unpack_planes
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import read_bytes
from dlshogi_py.util.notes import progress

_MPS_LANES = 2  # one gathers while the other has its turn on the device
_MAX_CHECKPOINT_BYTES = 8 << 30  # the largest network, with its optimiser's state


class PackedNetwork(nn.Module):
    """A checkpoint's network in the form that plays: bit-packed input, and no batch norms."""

    def __init__(self, source: PolicyValueNetwork, device: torch.device, *, half: bool) -> None:
        super().__init__()
        self.dtype = torch.float16 if half else torch.float32
        self.network = folded(source).to(device, self.dtype)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):  # attention's biases have no channels to put last
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.masks = torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device=device)

    def forward(self, packed: Tensor) -> tuple[Tensor, Tensor]:
        bits = ((packed.unsqueeze(2) & self.masks) != 0).reshape(-1, 83, 64)
        # A square's planes lie together, which is channels-last already.
        board = bits[:, :81, :BOARD_PLANES].to(self.dtype).reshape(-1, 9, 9, BOARD_PLANES)
        hands = bits[:, 81:].flatten(1)[:, : self.network.hand_planes].to(self.dtype)
        policy, value = self.network(board.permute(0, 3, 1, 2), hands[:, :, None, None])
        # FP16 has too few steps near 1 for a win rate.
        return policy.float(), value.float().sigmoid().flatten()


def reference_outputs(network: PolicyValueNetwork, packed: NDArray[np.uint8]) -> Outputs:
    """The network as trained, in FP32 on the CPU, with none of the rewrites above."""
    with torch.no_grad():
        planes = map(torch.from_numpy, unpack_planes(packed, network.hand_planes))
        policy, value = network.eval()(*planes)
    return policy.numpy(), value.sigmoid().flatten().numpy()


@dataclass(frozen=True)
class Weights:
    path: Path
    network: PolicyValueNetwork
    sha256: str


def load_weights(path: Path) -> Weights:
    digest = hashlib.sha256(read_bytes(path, _MAX_CHECKPOINT_BYTES)).hexdigest()
    return Weights(path, load_checkpoint(path).network, digest)


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _gpus(indices: tuple[int, ...]) -> list[torch.device]:
    count = torch.cuda.device_count()
    if max(indices) >= count:
        raise UserError(f"there is no GPU {max(indices)}: torch sees {count}, counted from 0")
    return [torch.device("cuda", index) for index in indices]


@contextmanager
def _cudnn_timing_its_kernels() -> Iterator[None]:
    """Every shape is met while the lanes are made, and their graphs keep the quickest kernels."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


class TorchEvaluator(Evaluator):
    def __init__(self, weights: Weights, request: Request, kind: str) -> None:
        """`kind` is cuda, mps or cpu."""
        self._path, self.on_gpu = weights.path, kind != "cpu"
        self._lanes: list[GraphLane | PlainLane] = []
        self._threads_before = torch.get_num_threads()
        self.hand_planes = weights.network.hand_planes
        size = sum(parameter.numel() for parameter in weights.network.parameters())
        usual = batch_size_for(size) if kind == "cpu" else DEFAULT_BATCH_SIZE
        self.batch_size = request.batch_size or usual
        half = kind != "cpu" and request.precision != "fp32"
        try:
            with self._faults(), _cudnn_timing_its_kernels():
                names = self._open(weights.network, request, kind, half)
        except BaseException:
            self.close()
            raise
        self.lanes = [lane.slots for lane in self._lanes]
        self._lane_of = {slot: lane for lane in self._lanes for slot in lane.slots}
        device = f"{names} (torch {torch.__version__}{', compiled' * request.compile})"
        precision = "fp16" if half else "fp32"
        self.info = EvaluatorInfo("torch", device, precision, str(weights.path), weights.sha256)

    def _open(self, network: PolicyValueNetwork, request: Request, kind: str, half: bool) -> str:
        """Make the lanes, and return the names of their devices."""
        lanes = request.lanes or (request.cores if kind == "cpu" else _MPS_LANES)
        torch.set_num_threads(max(1, request.cores // lanes))
        devices = _gpus(request.devices) if kind == "cuda" else [torch.device(kind)]
        # Threads take turns on MPS, whose command queue is not safe for several.
        turn = threading.Lock() if kind == "mps" else nullcontext()
        padded = request.compile or kind != "cpu"
        self.padded_sizes = padded_sizes(self.batch_size) if padded else ()
        task = "compiling the network, which may take minutes"
        for done, device in enumerate(devices):
            forward: Forward = PackedNetwork(network, device, half=half)
            if request.compile:
                progress(task, done, len(devices))
                # One compilation for each size would pass torch's limit, after which it stops.
                forward = torch.compile(forward, dynamic=True)
            if kind == "cuda":
                logits = torch.float16 if half else torch.float32
                new_lane = partial(GraphLane, forward, device, self.batch_size, logits)
                self._lanes.append(new_lane())
                for _ in range(lanes_for(self._lanes[-1], request) - 1):
                    self._lanes.append(new_lane())
            else:
                self._lanes += [
                    PlainLane(forward, device, self.batch_size, padded=padded, turn=turn)
                    for _ in range(lanes)
                ]
        if request.compile:
            progress(task, len(devices), len(devices))
        if kind == "cuda":
            return " + ".join(map(torch.cuda.get_device_name, devices))
        return kind.upper()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # out of memory, a fault on the GPU, or no compiler
            raise UserError(f"torch cannot run {self._path}: {first_line(error)}") from error

    def submit(self, slot: Slot, count: int) -> None:
        with self._faults():
            self._lane_of[slot].submit(slot, count)

    def wait(self, slot: Slot) -> None:
        with self._faults():
            self._lane_of[slot].wait(slot)

    def close(self) -> None:
        self.lanes, self._lane_of = [], {}
        while self._lanes:
            with suppress(RuntimeError):  # after a fault on the GPU every call fails
                self._lanes.pop().close()
        torch.set_num_threads(self._threads_before)  # the setting is the whole process's
