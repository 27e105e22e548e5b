"""Chooses each kernel's tile for each batch size, by timing on the GPU. The choice is cached."""

import json
from collections.abc import Sequence

import triton

from dlshogi_py import __version__
from dlshogi_py.inference.cuda.driver import Gpu
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton.network import TritonNetwork
from dlshogi_py.inference.triton.program import Program
from dlshogi_py.inference.triton.tiles import candidates
from dlshogi_py.util.cache import Entry
from dlshogi_py.util.notes import progress


def tune(
    network: TritonNetwork, program: Program, sizes: Sequence[int], gpu: Gpu, request: Request
) -> None:
    """Fill `network.tiles`, and load their kernels."""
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
