"""The Winograd kernel's integer sums against a direct convolution's."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.kernels import KERNELS

from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import MAX_INT8_INPUTS, Activation, Kind, Step, Tensor
from dlshogi_py.inference.native.kernels import Runner, direct_sums
from dlshogi_py.inference.native.layout import lay_out
from dlshogi_py.inference.native.weights import padded


def kernel_sums(boards, weights, kernels):
    count, outputs, inputs = len(boards), *weights.shape[:2]
    given_step = Step(Kind.HANDS, 81, inputs)  # never run: the test fills its tensor in
    source = Tensor(given_step, levels=True)
    conv = Step(Kind.CONV_INT8, 81, outputs, source, weights, activation=Activation.RAW_SUMS)
    program = lay_out(
        [given_step, conv, Step(Kind.COPY, 81, outputs, Tensor(conv))], count, kernels=kernels
    )
    memory = aligned_bytes(program.memory_bytes)
    memory[:] = 0xA5

    def view(tensor, dtype):
        shape = (count, 81, padded(tensor.step.channels))
        return memory[program.places[tensor] :].view(dtype)[: np.prod(shape)].reshape(shape)

    view(source, np.int16)[:, :, :inputs] = boards
    Runner(program, memory, Slot.allocate(count)).run(count, 1, 1)
    return view(Tensor(conv), np.int32)[:, :, :outputs]


def plain_sums(boards, weights):
    sums = np.zeros((len(boards), 81, len(weights)), np.int64)
    for board, out in zip(boards, sums, strict=True):
        direct_sums(board, weights, out)
    return sums


def levels(kind, shape, random):
    choices = {"any": np.arange(-128, 128), "extremes": [-128, 127], "least": [-128], "most": [127]}
    choices["offset"] = [255]  # the greatest level with a zero point
    return random.choice(choices[kind], shape).astype(np.int16)


kinds = st.sampled_from(["any", "extremes", "least", "most"])
widths = st.one_of(st.integers(1, 70), st.sampled_from([192, 407, 408, 512]))


@pytest.mark.parametrize("kernels", KERNELS)
@settings(max_examples=40)
@given(widths, st.integers(1, 40), st.integers(1, 7), kinds, kinds, st.integers(0, 99))
@example(408, 2, 1, "least", "least", 0)
@example(1024, 17, 2, "extremes", "any", 0)
@example(MAX_INT8_INPUTS, 1, 1, "least", "least", 0)
@example(MAX_INT8_INPUTS, 1, 1, "least", "most", 0)
@example(MAX_INT8_INPUTS // 2, 1, 1, "offset", "least", 0)
def test_the_sums_are_exact(kernels, inputs, outputs, count, board_kind, weight_kind, seed):
    random = np.random.default_rng(seed)
    boards = levels(board_kind, (count, 81, inputs), random)
    weights = levels(weight_kind, (outputs, inputs, 3, 3), random)
    np.testing.assert_array_equal(
        kernel_sums(boards, weights, kernels), plain_sums(boards, weights)
    )


def test_the_direct_convolution_by_hand():
    board = np.zeros((1, 81, 1), np.int16)
    board[0, 1] = 10  # file 1, rank b
    sums = plain_sums(board, np.arange(1, 10, dtype=np.int16).reshape(1, 1, 3, 3)).reshape(9, 9)
    assert sums[:2, :3].tolist() == [[60, 50, 40], [30, 20, 10]]
    assert sums.sum() == 210
