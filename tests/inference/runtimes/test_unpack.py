import numpy as np
import pytest

from dlshogi_py.inference.runtimes.unpack import unpack_into
from dlshogi_py.rules.planes import unpack_planes


def buffers(rows, board_planes=62, hand_planes=57):
    planes = [np.zeros((rows, n, 9, 9), np.float32) for n in (board_planes, hand_planes)]
    return [np.zeros((rows, 664), np.uint8), *planes]


@pytest.mark.parametrize("hand_planes", [57, 119])
def test_agrees_with_numpy_and_writes_only_its_rows(hand_planes):
    packed = np.random.default_rng(0).integers(0, 256, (6, 664), np.uint8)
    packed[0], packed[5] = 0, 255  # the spare bits must not reach the next row
    shown, *planes = buffers(7, hand_planes=hand_planes)
    for rows in (packed, packed[3:], packed[::-1].copy()):  # each over what the last one left
        unpack_into(rows, shown, *planes)
        for actual, expected in zip(planes, unpack_planes(rows, hand_planes), strict=True):
            np.testing.assert_array_equal(actual[: len(rows)], expected)
            assert not actual[6].any()


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((3, 664), (2,)), ((2, 663), (2,)), ((2, 664), (2, 61)), ((2, 664), (2, 62, 129))],
)
def test_refuses_buffers_that_do_not_fit(shape, sizes):
    with pytest.raises(ValueError, match="do not match"):
        unpack_into(np.zeros(shape, np.uint8), *buffers(*sizes))
