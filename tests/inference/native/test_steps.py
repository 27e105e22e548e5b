"""Single steps in floats, against the NumPy reference."""

from dataclasses import replace

import numpy as np
import pytest
from support.kernels import KERNELS
from support.one_step import run_step, supplied
from support.run_steps import finish, own_work

from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.inference.fused.memory import aligned_bytes
from dlshogi_py.inference.fused.steps import Activation, Attention, Kind, Step
from dlshogi_py.inference.native.kernel_sets import BEST, KERNEL_SETS, PORTABLE
from dlshogi_py.inference.native.kernels import Runner
from dlshogi_py.inference.native.layout import lay_out


def random_inputs(step, spread=1.0):
    random = np.random.default_rng(1)
    values = {x: random.normal(0, spread, (3, x.step.rows, x.step.channels)) for x in step.inputs}
    return {x: np.rint(30 * y) if x.levels else y for x, y in values.items()}


def assert_as_the_reference(step, kernels, spread=1.0, tolerance=1e-4):
    values = random_inputs(step, spread)
    expected = finish(step, own_work(step, values[step.source]), values)
    np.testing.assert_allclose(run_step(step, values, kernels), expected, tolerance, tolerance)


def with_every_part(activation, channels=21):
    random = np.random.default_rng(0)
    rows = {"gate": 1, "shift": 1, "file_shift": 9, "rank_shift": 9, "factor": 81}
    return Step(
        *(Kind.COPY, 81, channels, supplied(81, channels)),
        **{name: random.normal(size=channels) for name in ("scale", "bias", "slope")},
        **{name: supplied(count, channels) for name, count in rows.items()},
        skip=supplied(81, channels, levels=True, level_step=0.03),
        embedding=random.normal(size=(81, channels)),
        activation=activation,
        level_step=0.02,
        zero_point=-100,
    )


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("activation", list(Activation)[:-1])
def test_all_that_follows_a_product(kernels, activation):
    step = with_every_part(activation)
    assert_as_the_reference(step, kernels)
    values = random_inputs(step)
    levels, portable = (run_step(step, values, x, result=np.int16) for x in (kernels, PORTABLE))
    np.testing.assert_array_equal(levels, portable)
    expected = np.clip(run_step(step, values, kernels) / 0.02, -28, 227)
    assert np.abs(levels - expected).max() < 0.5001


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(
    ("kind", "rows", "taps", "by_rank"),
    [
        (Kind.CONV_FLOAT, 81, (3, 3), False),
        (Kind.DENSE, 81, (1,), False),
        (Kind.DENSE, 9, (9,), False),
        (Kind.DENSE, 9, (9,), True),
        (Kind.DENSE, 1, (81,), False),
    ],
)
def test_products(kernels, kind, rows, taps, by_rank):
    weights = np.random.default_rng(0).normal(0, 0.1, (40, 19, *taps))
    step = Step(kind, rows, 40, supplied(81, 19), weights, by_rank=by_rank)
    assert_as_the_reference(step, kernels)


@pytest.mark.parametrize("kernels", KERNELS)
def test_an_int8_networks_value_head_is_as_fine_as_fp16_and_cannot_overflow(kernels):
    source, weights = supplied(81, 27), np.random.default_rng(0).normal(size=(40, 27, 81))
    weights[1], weights[2, 0, 0] = 0, 1e4
    step = Step(Kind.DENSE, 1, 40, source, weights)
    boards = 7 * random_inputs(step)[source]
    boards[0], boards[1] = 1e4 * weights[0].T, 0  # the first gives the greatest sum there can be
    int8 = Step(Kind.STEM_INT8, 81, 1, None, np.zeros((1, 62, 3, 3)))
    error = run_step(step, {source: boards}, kernels, beside=[int8]) - own_work(step, boards)
    lengths = np.outer(*(np.linalg.norm(x, axis=(1, 2)) for x in (boards, weights)))
    assert (np.abs(error[:, 0]) <= 5e-5 * lengths).all()


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(("heads", "size"), [(4, 16), (3, 5), (1, 1), (2, 50)])
@pytest.mark.parametrize("extras", [False, True])
def test_attention(kernels, heads, size, extras):
    random, channels = np.random.default_rng(0), heads * size
    about = Attention(heads, random.uniform(0.5, 1.5, channels) / size**0.5)
    if extras:
        about = replace(about, bias=random.normal(size=(heads, 81, 81)), epsilon=1e-6, gated=True)
    source = supplied(81, (3 + extras) * channels)
    step = Step(Kind.ATTENTION, 81, channels, source, attention=about)
    assert_as_the_reference(step, kernels)
    assert_as_the_reference(step, kernels, spread=20, tolerance=0.02)  # exp(score) would overflow


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.pop("gate"),
        lambda layer: layer.update(unknown=0),
        lambda layer: layer.update(renamed=layer.pop("gate")),
    ],
)
def test_a_layer_must_have_the_fields_of_the_struct(change):
    program = lay_out([Step(Kind.HANDS, 1, 57)], 1, kernels=BEST)
    change(program.layers[0])
    with pytest.raises(ValueError, match=r"gate|fields of `Layer`"):
        Runner(program, aligned_bytes(program.memory_bytes), Slot.allocate(1))


def test_kernels_for_another_processor_are_refused():
    foreign = next(each for each in KERNEL_SETS if not each.runs_here)
    program = lay_out([Step(Kind.HANDS, 1, 57)], 1, kernels=foreign)
    with pytest.raises(ValueError, match=foreign.name):
        Runner(program, aligned_bytes(program.memory_bytes), Slot.allocate(1))
