"""Self-play's positions with a policy target, a second, beside those of another release.

The two take turns, each with its own defaults. Other flags go to `selfplay` on both sides.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from flags import existing, ratio, run

from dlshogi_py import UserError


def self_play(program: Path, words: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), "selfplay", *words, "--json", "-o", folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"{program} failed: {done.stderr.strip()}")
    return dict(json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--peer", type=existing, required=True, help="its dlshogi-py-usi")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, words = parser.parse_known_args()
    sides = {"ours": Path(sys.executable), "the peer": arguments.peer}
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in sides}
    for seed in range(arguments.rounds):
        for name, beside in sides.items():
            runs[name].append(self_play(beside.with_name("dlshogi-py"), [*words, f"--seed={seed}"]))
    rates = {name: [x["positions_per_second"] for x in found] for name, found in runs.items()}
    for name, found in runs.items():
        positions = sum(x["positions"] for x in found)
        evaluations = sum(x["evaluations_per_second"] * x["seconds"] for x in found)
        print(
            f"{name}: {statistics.median(rates[name]):,.1f} positions a second, each of "
            f"{evaluations / positions:.0f} evaluations and "
            f"{sum(x['bytes'] for x in found) / positions:.0f} bytes; {found[0]['runs'][0]}"
        )
    print(f"{ratio(*rates.values())} times")


if __name__ == "__main__":
    run(main)
