"""Whether `triton`'s integer sums are exact, with every size of tile."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.inference.cuda.driver import Driver
from dlshogi_py.inference.cuda.runtime import Cuda
from dlshogi_py.inference.cuda.stream import Stream
from dlshogi_py.inference.fused.steps import SQUARES, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.kernels import direct_sums
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.program import CONSTANTS, SCRATCH, Program, lay_out
from dlshogi_py.inference.triton.tiles import Tile, candidates
from gpu_check.checks import CheckFailed

_ZERO_POINT = -100
# Runs the program's one call with a tile, on this memory. False if the GPU cannot load that tile.
_Run = Callable[[Program, Tile, int, NDArray[np.uint8]], bool]


def _on_gpu(
    device: int, program: Program, tile: Tile, count: int, memory: NDArray[np.uint8]
) -> bool:
    from dlshogi_py.inference.triton.network import TritonNetwork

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
