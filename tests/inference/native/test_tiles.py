"""The AMX kernels and their twin: whole networks, what follows a product, and the tiles' rules."""

import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.attention import every_new_block
from support.families import FAMILIES, make_family
from support.int8 import as_model, quantized
from support.kernels import TILE_KERNELS
from support.models import assert_same, some_packed
from support.one_step import run_step, supplied

from dlshogi_py.inference.fused.steps import INTEGER_KINDS, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import AMX, AMX_TWIN, KERNEL_SETS, PORTABLE
from dlshogi_py.inference.native.layout import lay_out
from dlshogi_py.inference.request import Request

SOURCES = Path(__file__).parents[3] / "dlshogi_py" / "inference" / "native"
BLOCKS = {name: name for name in FAMILIES if name != "attending"} | {"attention": every_new_block}
# The sets that round their float layers alike, so that equal sums give equal outputs, bit for bit.
WITHOUT_TILES = {AMX_TWIN: PORTABLE, AMX: KERNEL_SETS[0]}


@cache
def network(family, channels, form="accurate"):
    model = make_family(BLOCKS[family], "swish", channels=channels, blocks=2)
    return as_model(quantized(model, form=form))


def native(model, kernels, size=33):
    return NativeEvaluator(model, Request(threads=1, batch_size=size), kernels=kernels)


def assert_as_without_tiles(model, kernels, counts):
    packed, evaluator = some_packed(max(counts)), native(model, kernels)
    expected = native(model, WITHOUT_TILES[kernels]).run(packed)
    for count in counts:
        assert_same(evaluator.run(packed[-count:]), [x[-count:] for x in expected], tolerance=0)


@pytest.mark.slow
@pytest.mark.parametrize("kernels", TILE_KERNELS)
@pytest.mark.parametrize("family", BLOCKS)
def test_every_family_at_every_batch(family, kernels):
    assert_as_without_tiles(network(family, 40), kernels, range(1, 34))


@pytest.mark.slow
@pytest.mark.parametrize("kernels", TILE_KERNELS)
@pytest.mark.parametrize("family", BLOCKS)
@pytest.mark.parametrize(("channels", "form"), [(24, "symmetric"), (72, "accurate")])
def test_every_family_at_other_widths(family, channels, form, kernels):
    assert_as_without_tiles(network(family, channels, form), kernels, (17, 3))


@pytest.mark.parametrize("kernels", TILE_KERNELS)
@pytest.mark.parametrize("activation", list(Activation)[:-1])
@pytest.mark.parametrize("skips_levels", [False, True])
def test_all_that_follows_a_product_is_as_on_portable(kernels, activation, skips_levels):
    random, channels = np.random.default_rng(0), 37
    rows = {"gate": 1, "shift": 1, "file_shift": 9, "rank_shift": 9, "factor": 81}
    step = Step(
        *(Kind.CONV_INT8, 81, channels, supplied(81, 5, levels=True)),
        weights=random.integers(-128, 128, (channels, 5, 3, 3)).astype(float),
        scale=random.normal(0, 1e-4, channels),
        **{name: random.normal(size=channels) for name in ("bias", "slope")},
        **{name: supplied(count, channels) for name, count in rows.items()},
        skip=supplied(81, channels, levels=skips_levels, level_step=0.03),
        embedding=random.normal(size=(81, channels)),
        activation=activation,
        level_step=0.02,
        zero_point=-100,
    )
    values = {x: random.normal(size=(3, x.step.rows, x.step.channels)) for x in step.inputs}
    values |= {x: np.rint(30 * y) for x, y in values.items() if x.levels}
    for result in (np.float32, np.int16):
        ours, portable = (run_step(step, values, x, result=result) for x in (kernels, PORTABLE))
        np.testing.assert_array_equal(ours, portable)


def test_a_trunk_stays_in_the_tiles_order_and_has_one_skip():
    steps = native(network("residual", 40), AMX_TWIN).steps
    layers = [x for x in lay_out(steps, 16, kernels=AMX).layers if x["kind"] in INTEGER_KINDS]
    assert [(x["on_tiles"], x["source_in_tiles"]) for x in layers] == [(1, 0), *[(1, 1)] * 4]
    assert len({x["out"] for x in layers[::2]}) == 1


def test_a_skip_that_is_read_again_is_not_written_over():
    skip, weights = supplied(81, 16), np.zeros((16, 16, 3, 3))
    step = Step(Kind.CONV_INT8, 81, 16, supplied(81, 16, levels=True), weights, skip=skip)
    steps = [skip.step, step.source.step, step, Step(Kind.COPY, 81, 16, Tensor(step))]
    for later, shared in (([], True), ([replace(steps[-1], source=skip)], False)):
        places = lay_out([*steps, *later], 2, kernels=AMX).places
        assert (places[Tensor(step)] == places[skip]) == shared


def test_the_best_batch_is_a_whole_tile_and_no_group_is_larger():
    evaluator = native(network("residual", 40), AMX_TWIN, size=0)
    assert evaluator.batch_size == 16
    with pytest.raises(ValueError, match="at most 16"):
        lay_out(evaluator.steps, 17, kernels=AMX_TWIN)


@pytest.mark.parametrize("kernels", TILE_KERNELS)
def test_each_thread_configures_its_own_tiles(kernels):
    model, packed = network("residual", 40), some_packed(12)
    threads = NativeEvaluator(model, Request(threads=3, batch_size=2), kernels=kernels)
    assert_same(threads.run(packed), native(model, kernels).run(packed), tolerance=0)


SMALL_SIGNAL_STACK = """
import ctypes
from dlshogi_py.inference.native.kernel_sets import AMX

room = ctypes.create_string_buffer(8192)  # enough for AVX-512's state, and not for the tiles too
stack = (ctypes.c_size_t * 3)(ctypes.addressof(room), 0, len(room))
assert ctypes.CDLL(None).sigaltstack(stack, None) == 0
print(AMX.runs_here)
"""


@pytest.mark.skipif(platform.system() != "Linux" or not AMX.runs_here, reason="needs AMX on Linux")
def test_tiles_that_linux_refuses_do_not_run_here():
    assert subprocess.check_output([sys.executable, "-c", SMALL_SIGNAL_STACK]) == b"False\n"


@pytest.fixture(scope="module")
def use_twin(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    program = tmp_path_factory.mktemp("twin") / "tile_faults"
    source = Path(__file__).with_name("tile_faults.cpp")
    subprocess.run(
        ["g++", "-std=c++17", "-pthread", "-I", SOURCES, source, "-o", program], check=True
    )
    return lambda way: subprocess.run([program, way], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_the_twins_product_by_hand(use_twin):
    sums = 100 + 1 * 1 + -2 * 10, (2**31 - 1 + 4 * -1 + -128 * -128) - 2**32
    assert tuple(map(int, use_twin("rightly").stdout.split())) == sums


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ways", "fault"),
    [
        ("palette", "unknown palette"),
        ("reserved ninth", "reserved byte"),
        ("tall wide", "too large"),
        ("half", "half empty"),
        ("ragged", "four bytes"),
        ("start", "past the last row"),
        ("depth outputs rows", "do not match"),
        ("unconfigured thread released", "has not configured"),
        ("unused", "no such tile"),
    ],
)
def test_the_twin_faults_where_the_processor_would(use_twin, ways, fault):
    for ended in map(use_twin, ways.split()):
        assert ended.returncode != 0
        assert fault in ended.stderr
