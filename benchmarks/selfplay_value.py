"""What a CPU-minute of self-play teaches, under each of several settings.

Each arm plays for the same CPU time. A small network then learns from its games, from one fixed
start and for as many samples, and is measured on held-out positions. With --games, each network
also plays the first arm's. What is in the folder is not done again, so arms and seeds can be added.
The key `program` names the `dlshogi-py` of another release, to play that arm's games.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import dlshogi_py as api
from dlshogi_py.jobs.run_folder import write_json

_SHARD_GAMES = 2
_LOSSES = "{positions:>8,} positions, policy {test_policy_loss:.3f}, value {test_value_loss:.3f}"
_MATCH = {"Threads": 1, "Backend": "native", "Precision": "fp32", "USI_Hash": 32}


def play(folder: Path, settings: dict[str, Any], cpu_seconds: int) -> None:
    """The program is killed when its time is up, so every arm loses its unfinished games."""
    settings = settings | {"games": 10**7, "shard_games": _SHARD_GAMES, "threads": 1}
    # Or another release would import this one.
    environment = os.environ | ({"PYTHONPATH": ""} if "program" in settings else {})
    program = settings.pop("program", Path(sys.executable).with_name("dlshogi-py"))
    folder.parent.mkdir(parents=True, exist_ok=True)
    recipe = folder.with_suffix(".toml")
    recipe.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    done = subprocess.run(
        [program, "selfplay", recipe, "-o", folder],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds)),
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode >= 0:
        raise SystemExit(done.stderr)


def learn(folder: Path, settings: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    if not (done := folder / "result.json").exists():
        if any(folder.glob("games/*.hcpe3")):
            raise SystemExit(f"{folder} was cut short; delete it")
        play(folder / "games", settings, round(60 * arguments.minutes))
        student = {name: getattr(arguments, name) for name in ("network", "samples", "test_data")}
        result = api.train(
            folder / "run", data=folder / "games", test_interval=10**12, device="cpu", **student
        )
        api.export(folder / "run", folder / "model.onnx")
        write_json(done, result)
    return dict(json.loads(done.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="+", help="each is NAME, or NAME:KEY=VALUE,... in TOML")
    parser.add_argument("--test-data", type=Path, required=True, help="other players' games")
    parser.add_argument("--model", type=Path, required=True, help="that plays")
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--openings", type=Path, help="for the matches")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time, for each arm")
    parser.add_argument("--network", default="resnet2x32_fcl32_relu")
    parser.add_argument("--samples", type=int, default=400_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the games")
    parser.add_argument("--games", type=int, default=0, help="of each match")
    parser.add_argument("--match-nodes", type=int, default=32)
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        models = []
        for name, _, changes in (arm.partition(":") for arm in arguments.arms):
            folder = arguments.output / f"{name}-{seed}"
            settings = {
                "model": str(arguments.model.absolute()),
                "nodes": arguments.nodes,
                "seed": seed,
            }
            result = learn(folder, settings | tomllib.loads(f"x={{{changes}}}")["x"], arguments)
            line = _LOSSES.format(**result)
            models.append(_MATCH | {"DNN_Model": (folder / "model.onnx").absolute()})
            if arguments.games and len(models) > 1:
                limits = {"games": arguments.games, "nodes": arguments.match_nodes, "seed": seed}
                against = folder / f"against-{arguments.arms[0].partition(':')[0]}"
                match = api.play_match(
                    models[-1], models[0], against, openings=arguments.openings, **limits
                )
                line += ", Elo {:+.0f} ({:+.0f} to {:+.0f})".format(
                    match["elo"], *match["elo_interval"]
                )
            print(f"seed {seed} {name:<12} {line}", flush=True)


if __name__ == "__main__":
    main()
