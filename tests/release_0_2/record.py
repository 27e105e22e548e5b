"""Writes surface.json and files/. It must run under release 0.2, on two cores:

OLD_VENV/bin/python tests/release_0_2/record.py OLD_CHECKOUT
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir, nullcontext
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).absolute().parents[1]))

from support import release

import dlshogi_py
from dlshogi_py.cli.main import run

INPUTS = {
    "game.usi": "startpos moves 7g7f 3c3d 2g2f\n",
    "openings.usi": "startpos moves 7g7f 3c3d\nstartpos moves 2g2f 8c8d\n",
    "study.toml": """\
data = "games.hcpe3"
openings = "openings.usi"
backend = "native"
positions = 16
nodes = 4
node_games = 2
byoyomi = 20
time_games = 2
max_moves = 6
rounds = 1
seconds = 0.01
""",
    "loop.toml": """\
generations = 1

[selfplay]
games = 2
nodes = 2
max_moves = 16
backend = "native"
threads = 1

[train]
network = "resnet1x4_fcl1"
optimizer = "sgd"
samples = 16
batch_size = 8
device = "cpu"

[calibrate]
positions = 8

[gate]
games = 2
nodes = 2
concurrency = 1
""",
}
# Ctrl-C comes with the first report of progress that finds such a file.
STOP_AT = {
    "match": "match/games/*.csa",
    "compare": "study/equal_nodes/games/*.csa",
    "selfplay": "selfplay/*.hcpe3",
    "loop": "loop/gen-0001/gate/games/*.csa",
}


def run_and_interrupt(name):
    pressed = []

    def progress(task, done, total):
        half_way = name == "train" and re.search("train|loss", task) and 2 * done >= total
        if not pressed and (half_way or any(Path().glob(STOP_AT.get(name, "none")))):
            pressed.append(task)
            signal.raise_signal(signal.SIGINT)

    with mock.patch("dlshogi_py.cli.output.progress_bar", lambda: nullcontext(progress)):
        run(shlex.split(release.RUNS[name]))
    assert pressed, name


def write_files(folder):
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    release.result_of("selfplay --games 2 --nodes 8 --max-moves 32 --precision fp32 -o first")
    next(Path("first").glob("*.hcpe3")).rename("games.hcpe3")
    shutil.rmtree("first")
    run_and_interrupt("train")
    release.result_of("export train -o model.onnx")
    release.result_of("calibrate model.onnx --data games.hcpe3 --positions 16 -o model.int8.onnx")
    for name in STOP_AT:
        run_and_interrupt(name)
    # TensorBoard's files are named after the computer.
    for path in [*folder.rglob(".lock"), *folder.rglob("events.out.*")]:
        path.unlink()
    shutil.rmtree(release.RECORDED / "files", ignore_errors=True)
    release.copy_files(folder, release.RECORDED / "files", str(folder), release.FOLDER_MARK)


def main(checkout):
    assert not Path(dlshogi_py.__file__).with_name("study").exists(), "this is later than 0.2"
    project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
    usi = Path(sys.executable).with_name("dlshogi-py-usi")
    answer = subprocess.run([usi], input="usi\nquit\n", capture_output=True, text=True).stdout
    with tempfile.TemporaryDirectory() as name, chdir(folder := Path(name)):
        os.environ["DLSHOGI_PY_CACHE"] = tempfile.mkdtemp()
        write_files(folder)
        results = {
            name: release.result_of(command)
            for name, command in (release.QUICK_COMMANDS | release.RUNS).items()
        }
        surface = {
            "commands": release.commands(),
            "usi_options": release.usi_options(answer),
            "python": release.python_names(),
            "recipe_settings": release.recipe_settings(folder),
            "json_keys": {name: sorted(release.key_paths(x)) for name, x in results.items()},
            "scripts": sorted(project["scripts"]),
            "extras": sorted(project["optional-dependencies"]),
            "paths": sorted(
                path.relative_to(checkout).as_posix()
                for top in ("calibration", "engine", "training")
                for path in (checkout / top).iterdir()
                if path.is_file()
            ),
            "int8_outputs": {
                "policy_loss": results["evaluate"]["policy_loss"],
                "value_loss": results["evaluate"]["value_loss"],
                "priors": {x["move"]: x["prior"] for x in results["analyze"]["candidates"]},
            },
        }
    # Deep values stay on one line, so that each flag has a line.
    text = re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", json.dumps(surface, indent=1))
    (release.RECORDED / "surface.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
