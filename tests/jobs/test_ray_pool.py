import ipaddress
import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support.models import make_network

from dlshogi_py.jobs.ray_pool import model_files
from dlshogi_py.onnx_model.model import load_model

SCRIPT = Path(__file__).parents[1] / "support/ray_cluster.py"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters only on Linux")
def test_a_node_killed_half_way_costs_no_game(tmp_path):
    done = subprocess.run(
        [sys.executable, SCRIPT, tmp_path, "60"], capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    report = json.loads((tmp_path / "report.json").read_text())
    summary = report["summary"]
    assert (summary["games"], summary["duplicates"]) == (60, 0)
    assert summary["workers_lost"] >= 1 and "will be played again" in report["notes"][0]
    spread, local = (
        [x.read_bytes() for x in sorted(tmp_path.glob(f"{name}/*.hcpe3"))]
        for name in ("ray", "local")
    )
    assert len(spread) == 6 and spread == local
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in report["listening"]]
    assert addresses and all(address.is_loopback for address in addresses), addresses

    match = json.loads((tmp_path / "m/result.json").read_text())
    assert match["endings"] == {"move_limit": 2}
    assert "/sent/" in match["engines"][0]["runs"]  # the model came through the cluster
    assert "the second engine had C_init=" in (tmp_path / "t/games/00002.csa").read_text()
    assert (tmp_path / "spread.hcpe3").read_bytes() == (tmp_path / "here.hcpe3").read_bytes()
    assert "2 < bestmove" in (tmp_path / "r/matches/1-2/logs/00001.log").read_text()


@pytest.mark.parametrize("weights", ["m.onnx.data", "weights.bin"])
def test_a_model_travels_with_the_weights_that_lie_beside_it(tmp_path, weights):
    path, arrived = tmp_path / "m.onnx", tmp_path / "node/m.onnx"
    onnx.save(make_network(channels=8), path, save_as_external_data=True, location=weights)
    assert (tmp_path / weights).stat().st_size
    arrived.parent.mkdir()
    arrived.write_bytes(model_files([path])[path][""])
    assert load_model(arrived).proto == load_model(path).proto
