"""Our own kernels on one or more NVIDIA GPUs."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import triton
from numpy.typing import DTypeLike

from dlshogi_py import __version__
from dlshogi_py.inference.cuda.driver import Cubin, Driver, Gpu, Kernel
from dlshogi_py.inference.cuda.evaluator import CudaEvaluator, Network, row_bytes
from dlshogi_py.inference.cuda.runtime import Cuda, Launch, Stream
from dlshogi_py.inference.evaluator import EvaluatorInfo
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.compiler import compile_kernel
from dlshogi_py.inference.triton.program import (
    CONSTANTS,
    SCRATCH,
    Call,
    Program,
    Variant,
    program_of,
)
from dlshogi_py.inference.triton.tiles import Tile, candidates
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

Build = tuple[Variant, Tile]  # what one compiled kernel is made from
_REPEATS, _ROUNDS = 10, 3  # of a timing
_MAX_COMPILERS = 8


class TritonNetwork:
    """A program loaded on one GPU. It keeps nothing for a lane, so the lanes share it."""

    logits: DTypeLike = np.float16
    captures_itself = False

    def __init__(self, program: Program, cuda: Cuda, gpu: Gpu, request: Request) -> None:
        self.scratch_bytes = program.scratch_bytes
        self.tiles: dict[tuple[Variant, int], Tile] = {}  # by batch size; set before `prepare`
        self._program, self._cuda, self._gpu, self._request = program, cuda, gpu, request
        self._driver = Driver()
        self._kernels: dict[Build, Kernel] = {}
        self._stream = Stream(cuda, gpu.index)
        try:
            self._constants = self._stream.device_zeros(program.constants.nbytes)
            self._stream.upload(self._constants, program.constants)
            self._stream.synchronize()
        except BaseException:
            self.close()
            raise

    def load_kernels(self, builds: Sequence[Build]) -> dict[Build, UserError]:
        """Returns why each of those failed that did."""

        def compiled(build: Build) -> Cubin | UserError:
            try:
                return compile_kernel(*build, self._gpu.capability)
            except UserError as error:
                return error

        missing = [build for build in dict.fromkeys(builds) if build not in self._kernels]
        failures = {}
        with ThreadPoolExecutor(min(self._request.cores, _MAX_COMPILERS)) as pool:
            for done, cubin in enumerate(pool.map(compiled, missing)):
                progress("compiling the GPU's kernels", done + 1, len(missing))
                try:
                    if isinstance(cubin, UserError):
                        raise cubin
                    kernel = self._kernels[missing[done]] = Kernel(self._driver, cubin)
                    self._stream.on_close(kernel.close)
                except UserError as error:
                    failures[missing[done]] = error
        return failures

    def seconds(self, call: Call, tiles: Sequence[Tile], rows: int) -> list[float]:
        """What `call` takes with each tile. In a graph, so that Python's time does not count."""
        with closing(Stream(self._cuda, self._gpu.index)) as stream:
            sizes = {name: rows * size for name, size in row_bytes(self.logits).items()}
            sizes[SCRATCH] = self.scratch_bytes
            blocks = {name: stream.device_zeros(size) for name, size in sizes.items()}
            graphs = []
            for tile in tiles:
                launch = self._launcher([(call, tile)] * _REPEATS, rows, blocks, stream.address)
                graphs.append(stream.captured(launch))
            stream.synchronize()

            def timed(graph: Launch) -> float:
                started = time.perf_counter()
                graph()
                stream.synchronize()
                return time.perf_counter() - started

            # In turns, so that a GPU that is still raising its clock favours none.
            rounds = [[timed(graph) for graph in graphs] for _ in range(_ROUNDS)]
        return [min(times) / _REPEATS for times in zip(*rounds, strict=True)]

    def prepare(self, rows: int, buffers: dict[str, int], scratch: int, stream: int) -> Launch:
        calls = [(call, self.tiles[call.variant, rows]) for call in self._program.calls]
        return self._launcher(calls, rows, buffers | {SCRATCH: scratch}, stream)

    def _launcher(
        self, calls: Sequence[tuple[Call, Tile]], rows: int, blocks: Mapping[str, int], stream: int
    ) -> Launch:
        blocks = {**blocks, CONSTANTS: self._constants}

        def launch() -> None:
            for call, tile in calls:
                programs, addresses = tile.programs(call.variant, rows), call.addresses(blocks)
                self._kernels[call.variant, tile].launch(
                    programs, rows, list(addresses.values()), stream
                )

        return launch

    def release(self) -> None:
        """Nothing here points at a lane's memory."""

    def close(self) -> None:
        self._stream.close()


def tune(
    network: TritonNetwork, program: Program, sizes: Sequence[int], gpu: Gpu, request: Request
) -> None:
    """Choose each kernel's tile for each batch size by timing, which is cached, and load them."""
    calls = {call.variant: call for call in program.calls}  # layers that are alike are timed once
    offered = {variant: candidates(variant) for variant in calls}

    def make() -> bytes:
        # A tile may fail on some cards, by needing more shared memory than they have.
        failures = network.load_kernels([(v, tile) for v in calls for tile in offered[v]])
        chosen = []
        for done, (variant, call) in enumerate(calls.items()):
            progress("tuning the GPU's kernels", done, len(calls))
            tiles = [tile for tile in offered[variant] if (variant, tile) not in failures]
            if not tiles:
                raise failures[variant, offered[variant][0]]
            times = [network.seconds(call, tiles, size) if tiles[1:] else [0.0] for size in sizes]
            chosen.append([offered[variant].index(tiles[t.index(min(t))]) for t in times])
        progress("tuning the GPU's kernels", len(calls), len(calls))
        return json.dumps(chosen).encode()

    key = {
        "versions": [__version__, triton.__version__],
        "gpu": [gpu.name, *gpu.capability],
        "sizes": list(sizes),
        "kernels": repr(offered),
    }
    chosen = Entry("tiles", key).fetch(make, json.loads)
    network.tiles = {
        (variant, size): offered[variant][index]
        for variant, indices in zip(calls, chosen, strict=True)
        for size, index in zip(sizes, indices, strict=True)
    }
    builds = [(variant, tile) for (variant, _), tile in network.tiles.items()]
    for error in network.load_kernels(builds).values():
        raise error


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
