"""Self-play and a match on a cluster of two nodes on loopback, one of which is killed half-way.

python ray_cluster.py FOLDER GAMES
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this means loopback only

import psutil
from ray.cluster_utils import Cluster

from dlshogi_py import bundled, relabel, self_play
from dlshogi_py.cli.main import run

folder, games = Path(sys.argv[1]), int(sys.argv[2])
settings = {"games": games, "nodes": 4, "max_moves": 40, "shard_games": 10, "threads": 1}
settings |= {"backend": "native", "precision": "fp32", "options": "DNN_Batch_Size=2"}
node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
try:
    doomed, listening, notes = [cluster.add_node(**node)], set(), []

    def progress(task, done, total):
        if doomed and done >= total // 2:
            for process in psutil.Process().children(recursive=True):
                sockets = process.net_connections()
                listening.update(x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN)
            cluster.remove_node(doomed.pop(), allow_graceful=False)

    started = time.process_time()
    summary = self_play(
        folder / "ray", ray=cluster.address, progress=progress, notify=notes.append, **settings
    )
    summary["writer_cpu_seconds"] = time.process_time() - started
    self_play(folder / "local", **settings)
    ours = f"option.DNN_Model={bundled.NETWORK} option.Backend=native option.Precision=fp32"
    (folder / "o.usi").write_text("startpos")
    games = ["--games=2", "--nodes=2", "--max-moves=8", f"--openings={folder}/o.usi"]
    games += [f"--ray={cluster.address}", "--engine", ours]
    assert run(["match", *games, "--engine", ours, f"-o{folder}/m"]) == 0
    assert run(["tune", *games, "--parameter=C_init=100:200", f"-o{folder}/t"]) == 0
    assert run(["tournament", *games, "--engine", ours, "--log", f"-o{folder}/r"]) == 0
    for name, where in (("spread", {"ray": cluster.address}), ("here", {})):
        relabel(folder / "local", folder / f"{name}.hcpe3", backend="native", **where)
    report = {"summary": summary, "listening": sorted(listening), "notes": notes}
    (folder / "report.json").write_text(json.dumps(report))
finally:
    cluster.shutdown()
