"""Each kernel's integer sums against plain ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.kernels import KERNELS, TILE_KERNELS
from support.one_step import run_step, supplied
from support.run_steps import own_work

from dlshogi_py.inference.fused.steps import (
    MAX_INT8_DEPTH,
    MAX_INT8_INPUTS,
    Activation,
    Kind,
    Step,
)
from dlshogi_py.inference.native.kernels import direct_sums
from dlshogi_py.inference.native.tiling import is_on_tiles


def assert_exact(kernels, kind, rows, levels, zero, weights, *, by_rank=False):
    source = supplied(*levels.shape[1:], levels=True, zero_point=zero)
    raw = {"activation": Activation.RAW_SUMS, "by_rank": by_rank}
    step = Step(kind, rows, len(weights), source, weights, **raw)
    sums = run_step(step, {source: levels - zero}, kernels, result=np.int32)
    np.testing.assert_array_equal(sums, own_work(step, levels - zero))


def int8(kind, shape, random):
    choices = {"any": np.arange(-128, 128), "extremes": [-128, 127], "least": [-128], "most": [127]}
    return random.choice(choices[kind], shape).astype(float)


kinds = st.sampled_from(["any", "extremes", "least", "most"])
widths = st.one_of(st.integers(1, 70), st.sampled_from([192, 407, 408, 512]))
outputs, counts, seeds = st.integers(1, 70), st.integers(1, 7), st.integers(0, 99)
zeros = st.sampled_from([0, -128, -97, 127])


@pytest.mark.parametrize("kernels", KERNELS)
@settings(max_examples=20)
@given(widths, outputs, counts, kinds, kinds, zeros, seeds)
@example(408, 2, 1, "least", "least", 0, 0)
@example(96, 110, 3, "extremes", "extremes", -128, 0)
@example(1024, 17, 2, "extremes", "any", 0, 0)
@example(MAX_INT8_INPUTS, 1, 1, "least", "least", 0, 0)
@example(MAX_INT8_INPUTS, 1, 1, "least", "most", 0, 0)
@example(MAX_INT8_INPUTS // 2, 1, 1, "most", "least", -128, 0)
def test_3x3_by_every_method(kernels, inputs, outputs, count, board_kind, weight_kind, zero, seed):
    random = np.random.default_rng(seed)
    boards = int8(board_kind, (count, 81, inputs), random)
    weights = int8(weight_kind, (outputs, inputs, 3, 3), random)
    ways = {kernels, replace(kernels, winograd=not kernels.byte_step)}
    if kernels.name == "avx512_vnni":
        ways.add(replace(kernels, inner_products=not kernels.inner_products))
    for each in ways:
        assert_exact(each, Kind.CONV_INT8, 81, boards, zero, weights)


# The rows of the source and of the result, and whether those are ranks.
SHAPES = [(81, 81, False), (81, 9, False), (81, 9, True), (81, 1, False), (1, 1, False)]


@pytest.mark.parametrize("kernels", KERNELS)
@settings(max_examples=30)
@given(st.sampled_from(SHAPES), widths, outputs, counts, kinds, kinds, zeros, seeds)
@example(SHAPES[-1], MAX_INT8_DEPTH, 1, 1, "most", "least", -128, 0)
@example(SHAPES[-1], MAX_INT8_DEPTH, 1, 1, "least", "least", 127, 0)
def test_dense(kernels, shape, inputs, outputs, count, source_kind, weight_kind, zero, seed):
    random, (source_rows, rows, by_rank) = np.random.default_rng(seed), shape
    levels = int8(source_kind, (count, source_rows, inputs), random)
    weights = int8(weight_kind, (outputs, inputs, source_rows // rows), random)
    assert_exact(kernels, Kind.DENSE_INT8, rows, levels, zero, weights, by_rank=by_rank)


@pytest.mark.parametrize("kernels", TILE_KERNELS)
@pytest.mark.parametrize("count", range(1, 17))
def test_each_count_of_positions_cuts_the_rows_into_other_tiles(kernels, count):
    random = np.random.default_rng(count)
    levels = int8("any", (count, 81, 70), random)
    assert_exact(kernels, Kind.CONV_INT8, 81, levels, -97, int8("any", (40, 70, 3, 3), random))
    for source_rows, rows, by_rank in SHAPES:
        weights, source = (
            int8("any", (40, 70, source_rows // rows), random),
            levels[:, :source_rows],
        )
        assert_exact(kernels, Kind.DENSE_INT8, rows, source, -97, weights, by_rank=by_rank)


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(("side", "outputs"), [(3, 5), (5, 64), (7, 80), (9, 17)])
@pytest.mark.parametrize(("density", "weight_kind"), [(0.06, "any"), (1, "least"), (0, "most")])
def test_the_stem_even_with_every_bit_set(kernels, side, outputs, density, weight_kind):
    random = np.random.default_rng(side)
    bits = random.random((2, 83, 64)) < density
    packed = np.packbits(bits.reshape(2, -1), axis=1, bitorder="little")
    weights = int8(weight_kind, (outputs, 62, side, side), random)
    for kind in (Kind.STEM_INT8, Kind.STEM_FLOAT):
        step = Step(kind, 81, outputs, None, weights, activation=Activation.RAW_SUMS)
        expected = own_work(step, bits[:, :81, :62].astype(float))
        result = np.int32 if is_on_tiles(step, kernels) else np.float32
        sums = run_step(step, {}, kernels, packed=packed, result=result)
        np.testing.assert_array_equal(sums, expected)


def test_both_references_by_hand():
    board, sums = np.zeros((81, 1), np.int16), np.zeros((81, 1), np.int64)
    board[1] = 10  # file 1, rank b
    weights = np.arange(1, 10, dtype=np.int16).reshape(1, 1, 3, 3)
    direct_sums(board, weights, sums)
    assert sums.reshape(9, 9)[:2, :3].tolist() == [[60, 50, 40], [30, 20, 10]]
    assert sums.sum() == 210
    assert (own_work(Step(Kind.CONV_INT8, 81, 1, None, weights), board[None]) == sums).all()
