"""A program loaded on one GPU, as the lanes run it."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
from numpy.typing import DTypeLike

from dlshogi_py.inference.cuda.driver import Driver, Gpu
from dlshogi_py.inference.cuda.lane import row_bytes
from dlshogi_py.inference.cuda.modules import Cubin, Kernel
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.cuda.stream import Launch, Stream
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.compiler import compile_kernel
from dlshogi_py.inference.triton.program import CONSTANTS, SCRATCH, Call, Program, Variant
from dlshogi_py.inference.triton.tiles import Tile
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

Build = tuple[Variant, Tile]  # what one compiled kernel is made from
_REPEATS, _ROUNDS = 10, 3  # of a timing
_MAX_COMPILERS = 8


class TritonNetwork:
    """It keeps nothing for a lane, so the lanes of a GPU share it."""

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
