"""The built library holds each x86 set's instructions, whichever of them this processor runs."""

import platform
import re
import shutil
import subprocess

import pytest

from dlshogi_py.inference.native import kernels


@pytest.fixture(scope="module")
def listing():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which(
        "objdump"
    ):
        pytest.skip("needs objdump on x86-64 Linux")
    command = ["objdump", "-d", "--no-show-raw-insn", kernels.__file__]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "instruction",
    [
        r"\tvpmaddwd +%ymm",
        r"\t\{vex\} vpdpwssd +%ymm",
        r"\t\{vex\} vpdpbusd +%ymm",
        r"\tvpmaddwd +%zmm",
        r"\tvpdpwssd +%zmm",
        r"\tvpdpbusd +%zmm",
    ],
)
def test_a_whole_tile_of_products_is_there(listing, instruction):
    assert len(re.findall(instruction, listing)) >= 12


def test_the_tiles_are_set_up_used_and_released(listing):
    used = set(re.findall(r"\t(\w*tile\w+|tdp\w+)", listing))
    assert used == {"ldtilecfg", "tileloadd", "tileloaddt1", "tdpbssd", "tilestored", "tilerelease"}
    # In this syntax the weights come first, then the inputs, then the sums.
    products = set(re.findall(r"tdpbssd +%tmm(\d),%tmm(\d),%tmm(\d)", listing))
    assert set(map("".join, products)) == {"640", "741", "652", "753"}


def test_no_product_saturates_or_needs_avx512_for_256_bits(listing):
    assert not re.search(r"vpmaddubsw|vpdp(wssd|busd)s|\tvpdp(wssd|busd) +%ymm", listing)
