"""The kernels compile for each generation of GPU. None is run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dlshogi_py.inference.fused.steps import Kind

pytest.importorskip("triton")
SCRIPT = Path(__file__).parents[2] / "support/compile_kernels.py"
LEAST_SHARED_BYTES = 99 << 10  # that one block may have, on 8.6, 8.9 and 12.0


# Triton has one code generator for 9.0 and another for the rest, of which 8.6 has the least room.
@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", ["86 all", "90 all 256", "80 trunk 192", "89 trunk 192", "120 trunk 192"]
)
def test_integer_tensor_cores_and_no_spills(arguments, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    report = json.loads(
        subprocess.check_output([sys.executable, SCRIPT, *arguments.split()], env=environment)
    )
    assert not report["torch"]
    # The last kernel of each head writes the network's output.
    expected = (
        {kind.name for kind in Kind} - {"POLICY", "VALUE"} if "all" in arguments else {"CONV_INT8"}
    )
    assert {kernel["kind"] for kernel in report["kernels"]} == expected
    for kernel in report["kernels"]:
        assert kernel["spilled"] == 0 < kernel["registers"], kernel
        assert kernel["shared_bytes"] <= LEAST_SHARED_BYTES or not kernel["is_first"], kernel
        count, *pointers = kernel["parameters"]
        assert count == "u32" and set(pointers) == {"u64"} and len(pointers) >= kernel["pointers"]
        if kernel["kind"].endswith("INT8"):
            assert kernel["products"] and all("s32.s8.s8" in x for x in kernel["products"]), kernel
        elif kernel["kind"].endswith(("FLOAT", "DENSE", "ATTENTION")):
            assert kernel["products"] and all("f32.f16.f16" in x for x in kernel["products"])
