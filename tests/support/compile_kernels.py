"""Compiles our kernels and prints what came out as JSON: CAPABILITY all|trunk [WIDTH...].

It is a process of its own, because a process either interprets kernels or compiles them.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import triton

from dlshogi_py.inference.fused.steps import Activation, Attention, Kind, Step, Tensor
from dlshogi_py.inference.triton.compiler import compile_kernel
from dlshogi_py.inference.triton.program import lay_out
from dlshogi_py.inference.triton.tiles import candidates


def network(width):
    """Every kind of step, and the convolutions that have the most to do at their end."""

    def step(kind, rows, channels, source=None, shape=None, **more):
        return Step(kind, rows, channels, source, shape and np.ones((channels, *shape)), **more)

    swish, int8 = {"activation": Activation.SWISH}, {"level_step": 0.1, "zero_point": -100}
    hands = step(Kind.HANDS, 1, 57)
    scaled = step(Kind.COPY, 1, 57, Tensor(hands), activation=Activation.SIGMOID)
    shift = step(Kind.DENSE, 1, width, Tensor(hands), (57, 1))
    gate = step(Kind.DENSE, 1, width, Tensor(scaled), (57, 1), activation=Activation.RELU)
    stem = step(Kind.STEM_INT8, 81, width, None, (62, 3, 3), shift=Tensor(shift), **swish, **int8)
    other = step(Kind.STEM_FLOAT, 81, width, None, (62, 3, 3), shift=Tensor(shift), **swish)
    levels, square = Tensor(stem, levels=True), (width, 3, 3)
    gated = step(Kind.CONV_INT8, 81, width, levels, square, gate=Tensor(gate), skip=levels, **int8)
    conv = step(
        Kind.CONV_INT8,
        81,
        width,
        Tensor(gated, levels=True),
        square,
        skip=Tensor(gated),
        **swish,
        **int8,
    )
    dense = step(Kind.DENSE_INT8, 81, width, Tensor(conv, levels=True), (width, 1), **int8)
    widened = step(Kind.DEQUANTIZE, 81, width, Tensor(dense, levels=True), skip=Tensor(other))
    half = step(Kind.CONV_FLOAT, 81, width, Tensor(widened), square, skip=Tensor(conv), **swish)
    wide = step(Kind.STEM_INT8, 81, width, None, (62, 7, 7), embedding=np.ones((81, width)))
    files = step(Kind.DENSE_INT8, 9, width, levels, (width, 9))
    ranks = step(Kind.DENSE_INT8, 9, width, levels, (width, 9), by_rank=True)
    lines = {"file_shift": Tensor(files), "rank_shift": Tensor(ranks), "factor": Tensor(wide)}
    cross = step(Kind.DENSE_INT8, 81, width, levels, (width, 1), **lines, **swish, **int8)
    heads = step(Kind.DENSE_INT8, 81, 4 * width, Tensor(cross, levels=True), (width, 1))
    about = Attention(4, 1.0, np.ones((4, 81, 81), np.float32), 1e-6, gated=True)
    attended = step(Kind.ATTENTION, 81, width, Tensor(heads), attention=about, **int8)
    mean = step(Kind.MEAN, 1, width, Tensor(half))
    peak = step(Kind.MAX, 1, width, Tensor(half), skip=Tensor(mean))
    policy = step(Kind.DENSE, 81, 27, Tensor(half), (width, 1))
    value = step(Kind.DENSE, 1, 1, Tensor(policy), (27, 81), activation=Activation.SIGMOID)
    last = step(Kind.COPY, 1, width, Tensor(peak))
    kept = step(Kind.DEQUANTIZE, 81, width, Tensor(attended, levels=True))
    results = [step(Kind.POLICY, 81, 27, Tensor(policy)), step(Kind.VALUE, 1, 1, Tensor(value))]
    layers = [hands, scaled, shift, gate, stem, other, gated, conv, dense, widened, half, mean]
    return [
        *layers,
        wide,
        files,
        ranks,
        cross,
        heads,
        attended,
        kept,
        peak,
        last,
        policy,
        value,
        *results,
    ]


def main():
    capability, found = divmod(int(sys.argv[1]), 10), []
    calls = lay_out(network(192), 256).calls if sys.argv[2] == "all" else []
    # Each width gives the INT8 convolution its own depth of tile.
    for width in map(int, sys.argv[3:]):
        last = [x for x in lay_out(network(width), 256).calls if x.step.kind == Kind.CONV_INT8][-1]
        calls.append(last)
    for call in calls:
        for tile in candidates(call.variant):
            cubin = compile_kernel(call.variant, tile, capability)
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "k.cubin")).write_bytes(cubin.code)
                tool = triton.knobs.nvidia.cuobjdump.path
                usage = subprocess.check_output([tool, "-res-usage", path], text=True)
            found.append(
                {
                    "kind": call.step.kind.name,
                    "tile": str(tile),
                    "is_first": tile == candidates(call.variant)[0],
                    "products": sorted(set(re.findall(r"mma\S*\.m\d+n\d+k\S+", cubin.ptx))),
                    "spilled": sum(map(int, re.findall(r"(?:STACK|LOCAL):(\d+)", usage))),
                    "registers": int(re.search(r"REG:(\d+)", usage)[1]),
                    "shared_bytes": cubin.shared_bytes,
                    "parameters": re.findall(r"\.param \.(\w+)", cubin.ptx)[: cubin.parameters],
                    "pointers": len(call.pointers),
                }
            )
    print(json.dumps({"kernels": found, "torch": "torch" in sys.modules}))


if __name__ == "__main__":
    main()
