import pytest

from dlshogi_py import UserError
from dlshogi_py.network.names import parse_name


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("resnet10", "resnet10x192_fcl256_relu"),
        ("resnet15_swish", "resnet15x224_fcl256_swish"),
        ("resnet20_fcl8", "resnet20x256_fcl8_relu"),
        ("resnet30_relu", "resnet30x384_fcl256_relu"),
        ("senet10_swish", "senet10x192_fcl256_reduction8_swish"),
        ("senet1x10_reduction4", "senet1x10_fcl256_reduction5_relu"),
        ("wideresnet10", "wideresnet10x192_fcl256_relu"),
        ("resnet3x7", "resnet3x7_fcl256_relu"),
    ],
)
def test_defaults_are_dlshogis(short, full):
    assert parse_name(short).name == full
    assert parse_name(short) == parse_name(full)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "unknown network"),
        ("densenet10", "unknown network"),
        ("resnet10_reduction4", "unknown network"),
        ("senet1x4", "size of 0"),
        ("senet1x4_reduction0", "size of 0"),
        ("resnet10_relu_fcl8", "unknown network"),
        ("resnet7", "needs a width"),
        ("resnet0x8", "size of 0"),
        ("resnet10x0", "size of 0"),
        ("resnet1x8_fcl0", "size of 0"),
        ("resnet999x9999", "limit"),
    ],
)
def test_bad_names(name, cause):
    with pytest.raises(UserError, match=cause):
        parse_name(name)
