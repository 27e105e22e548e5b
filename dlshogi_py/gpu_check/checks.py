"""Whether the CUDA code, `triton`'s sums and each GPU back end give the right answers."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dlshogi_py import bundled
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.cuda.evaluator import Lane, row_bytes
from dlshogi_py.inference.cuda.runtime import Cuda, Launch, Stream
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.fused.steps import SQUARES, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.kernels import direct_sums
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.program import CONSTANTS, SCRATCH, Program, lay_out
from dlshogi_py.inference.triton.tiles import Tile, candidates
from dlshogi_py.onnx_model.gpu_form import PACKED_INPUT
from dlshogi_py.onnx_model.graph import OUTPUTS
from dlshogi_py.onnx_model.measure import Outputs, legal_labels, measure_errors
from dlshogi_py.rules.features import PACKED_BYTES

# The most that a position's logits may differ from the reference's, as a share of how much they
# differ from one position to another. Another position's answer is off by more than 1.
_LIMITS = {"fp32": 0.02, "fp16": 0.05, "int8": 0.4}
_ZERO_POINT = -100
# Runs the program's one call with a tile, on this memory. False if the GPU cannot load that tile.
_Run = Callable[[Program, Tile, int, NDArray[np.uint8]], bool]


class CheckFailed(Exception):
    pass


class EchoNetwork:
    """In place of a network, it copies each position's bytes to both outputs."""

    scratch_bytes = 0
    logits: DTypeLike = np.float16
    captures_itself = False

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        kind = self._cuda.api.cudaMemcpyKind.cudaMemcpyDeviceToDevice

        def launch() -> None:
            for name in OUTPUTS:
                target = buffers[name], row_bytes(self.logits)[name]
                source = buffers[PACKED_INPUT], PACKED_BYTES
                width = min(PACKED_BYTES, row_bytes(self.logits)[name])
                self._cuda.call("cudaMemcpy2DAsync", *target, *source, width, rows, kind, stream)

        return launch

    def release(self) -> None:
        """It holds nothing."""


def check_streams(devices: tuple[int, ...], batch_size: int) -> str:
    """Streams, pinned copies, events and graphs: every count, from two threads a GPU."""
    cuda = Cuda()
    cuda.check_driver(Driver())

    def drive(seed: int, lane: Lane) -> None:
        if lane.capture_fault:
            raise CheckFailed(lane.capture_fault)
        generator = np.random.default_rng(seed)
        for count in range(1, batch_size + 1):
            work = list(zip(lane.slots, (count, batch_size + 1 - count), strict=True))
            for slot, rows in work:
                slot.packed[:] = generator.integers(0, 256, slot.packed.shape, np.uint8)
                lane.submit(slot, rows)
            for slot, rows in work:
                lane.wait(slot)
                for output in (slot.policy, slot.value[:, None]):
                    echo = output[:rows].view(np.uint8)[:, :PACKED_BYTES]
                    if not np.array_equal(echo, slot.packed[:rows, : echo.shape[1]]):
                        raise CheckFailed(f"a batch of {rows} came back changed")

    with ExitStack() as stack:
        lanes = []
        for device in devices * 2:
            lanes.append(Lane(cuda, EchoNetwork(cuda), device, batch_size))
            stack.callback(lanes[-1].close)
        with ThreadPoolExecutor(len(lanes)) as pool:
            list(pool.map(drive, range(len(lanes)), lanes))
    return f"{len(lanes)} streams, batches of 1 to {batch_size}"


def some_positions(count: int) -> NDArray[np.uint8]:
    return np.fromfile(bundled.POSITIONS, np.uint8).reshape(-1, 32)[:count]


def check_answers(evaluator: Evaluator, hcps: NDArray[np.uint8], reference: Outputs) -> str:
    """With every lane at once, both slots in flight, and each padded size."""
    packed = pack_positions(hcps, hand_planes=evaluator.hand_planes)
    spread = float((reference[0] - reference[0].mean(axis=0)).std())
    limit = _LIMITS[evaluator.info.precision]
    sizes = list(evaluator.padded_sizes) or [evaluator.batch_size]
    counts = sorted({1, *sizes, *(size + 1 for size in sizes[:-1])})

    def drive(number: int) -> None:
        generator, lane = np.random.default_rng(number), evaluator.lanes[number]
        for count in counts:
            chosen = [generator.integers(0, len(packed), count) for _ in lane]
            for slot, rows in zip(lane, chosen, strict=True):
                slot.packed[:count] = packed[rows]
                evaluator.submit(slot, count)
            for slot, rows in zip(lane, chosen, strict=True):
                evaluator.wait(slot)
                logits = np.sqrt(np.square(slot.policy[:count] - reference[0][rows]).mean(axis=1))
                win_rates = np.abs(slot.value[:count] - reference[1][rows])
                if not (logits.max() <= limit * spread and win_rates.max() <= limit):
                    raise CheckFailed(
                        f"in a batch of {count}, logits are off by {logits.max() / spread:.3f} of "
                        f"their spread and win rates by {win_rates.max():.3f}; the limit is {limit}"
                    )

    with ThreadPoolExecutor(len(evaluator.lanes)) as pool:
        list(pool.map(drive, range(len(evaluator.lanes))))
    errors = measure_errors(reference, evaluator.run(packed), legal_labels(hcps))
    return (
        f"best move {errors.best_move_agreement:.1%}, KL {errors.policy_kl:.2g}, "
        f"largest win-rate error {errors.value_error_max:.4f}"
    )


def _on_gpu(
    device: int, program: Program, tile: Tile, count: int, memory: NDArray[np.uint8]
) -> bool:
    from dlshogi_py.inference.triton.backend import TritonNetwork

    cuda, (gpu,), variant = Cuda("triton"), Driver().select((device,)), program.calls[0].variant
    network = TritonNetwork(program, cuda, gpu, Request())
    with closing(network), closing(Stream(cuda, device)) as stream:
        if network.load_kernels([(variant, tile)]):
            return False
        network.tiles[variant, count] = tile
        scratch = stream.device_zeros(memory.nbytes)
        answer = stream.pinned_zeros(memory.shape, np.uint8)
        stream.upload(scratch, memory)
        network.prepare(count, {}, scratch, stream.address)()
        stream.download(answer, scratch)
        stream.synchronize()
        memory[:] = answer
    return True


def _interpreted(program: Program, tile: Tile, count: int, memory: NDArray[np.uint8]) -> bool:
    from dlshogi_py.inference.triton.interpreter import run_call

    blocks = {CONSTANTS: program.constants.ctypes.data, SCRATCH: memory.ctypes.data}
    run_call(program.calls[0], count, blocks, tile)
    return True


def check_sums(device: int | None, widths: tuple[int, ...], count: int) -> str:
    """Against the direct convolution that `native` is held to. No device means the interpreter."""
    run: _Run = _interpreted if device is None else partial(_on_gpu, device)
    random, tried = np.random.default_rng(0), 0
    for width in widths:  # multiples of 32, so that no channel is padded
        boards = random.integers(-128, 128, (count, SQUARES, width), np.int16)
        weights = random.integers(-128, 128, (width, width, 3, 3), np.int16)
        expected = np.zeros(boards.shape, np.int64)
        for board, sums in zip(boards, expected, strict=True):
            direct_sums(board - _ZERO_POINT, weights, sums)

        # Never run: its tensor is filled in below.
        given = Step(Kind.HANDS, SQUARES, width, zero_point=_ZERO_POINT)
        conv = Step(
            Kind.CONV_INT8, SQUARES, width, Tensor(given, levels=True), weights.astype("f4")
        )
        conv.activation = Activation.RAW_SUMS
        whole = lay_out([given, conv, Step(Kind.COPY, SQUARES, width, Tensor(conv))], count)
        (call,) = (call for call in whole.calls if call.step is conv)
        program = Program([call], whole.constants, whole.scratch_bytes)
        for tile in candidates(call.variant):
            memory = np.zeros(program.scratch_bytes, np.uint8)
            source, out = (memory[call.pointers[name].offset :] for name in ("source", "out"))
            source.view(np.int8)[: boards.size] = boards.ravel()
            if run(program, tile, count, memory):
                tried += 1
                if wrong := np.sum(out.view(np.int32)[: boards.size] != expected.ravel()):
                    raise CheckFailed(f"{wrong} sums are wrong at {width} channels with {tile}")
    if not tried:
        raise CheckFailed("no kernel could be loaded")
    return f"exact with {tried} kernels, at {' and '.join(map(str, widths))} channels"
