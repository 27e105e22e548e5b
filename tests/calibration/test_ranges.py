import numpy as np
import pytest
from support.models import change_weight, make_network, some_packed
from support.refusals import refused

from dlshogi_py.calibration.ranges import METHODS, Histogram, choose_range, observe

BIN = 1 / 255  # a range is the upper edge of a bin, and there are 256 to an octave


def range_of(method, *parts):
    histogram = Histogram()
    for part in parts:
        histogram.add(np.asarray(part, np.float32))
    return choose_range(histogram, method)


def even(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_minmax_is_the_largest_magnitude_of_any_batch(scale):
    found = range_of("minmax", [0.5 * scale, -7 * scale], [3 * scale]) / scale
    assert 7 <= found <= 7 * (1 + BIN)


@pytest.mark.parametrize(("outliers", "expected"), [(9, 1), (11, 50)])
def test_percentile_drops_ten_values_in_a_million(outliers, expected):
    parts = np.ones(1_000_000 - outliers), np.full(outliers, -50), np.zeros(500_000)
    assert range_of("percentile", *parts) == pytest.approx(expected, rel=BIN)


def test_mse_balances_rounding_against_clipping():
    # n ones and a 10 cost n L^2 / (12 * 127^2) + (10 - L)^2, which is least at
    # L = 10 / (1 + n / 193548).
    assert range_of("mse", np.ones(193_548), [10]) == pytest.approx(5, rel=0.02)
    assert range_of("mse", np.ones(3 * 193_548), [10]) == pytest.approx(2.5, rel=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_an_even_distribution_is_kept_whole(method):
    wanted = 6 if method == "headroom" else 3
    assert range_of(method, 3 * even(200_000)) == pytest.approx(wanted, rel=0.02)


def test_entropy_cuts_an_outlier_and_keeps_the_bulk():
    # Exponential values: 1 in 1,000 is above 6.9, and the largest of these is 12.9.
    assert 6.9 < range_of("entropy", -np.log(even(200_000)), [60]) < 14


@pytest.mark.parametrize("method", METHODS)
def test_a_dead_tensor_has_no_range(method):
    assert range_of(method, [0.0, -0.0]) == 0


def test_the_padding_of_the_last_batch_is_not_counted():
    found = observe(make_network(channels=8), ["stem"], some_packed(37), lambda *_: None, 1)
    assert found["stem"].histogram.counts.sum() == 37 * 8 * 81


def test_overflow_in_the_model_is_named():
    model = change_weight(make_network(channels=8), "stem.b", lambda bias: bias + np.inf)
    with refused("infinity or NaN at stem"):
        observe(model, ["stem"], some_packed(2), lambda *_: None, 1)
