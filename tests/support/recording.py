"""Makes unfinished runs under an earlier release, so it may use only what each release has."""

import re
import shlex
import shutil
import signal
from pathlib import Path
from unittest import mock

from support import release
from support.commands import result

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
_STOP_AT = {
    "match": "match/games/*.csa",
    "compare": "study/equal_nodes/games/*.csa",
    "selfplay": "selfplay/*.hcpe3",
    "loop": "loop/gen-0001/gate/games/*.csa",
    "tune": "tune/games/00002.csa",
    "tournament": "tournament/matches/1-3/games/*.csa",
    "bundled": "bundled/games/*.csa",
}


def _is_due(name, task, done, total):
    if name in ("train", "qat"):
        return re.search("train|loss", task) and 2 * done >= total
    if name == "relabel":
        return re.match("labelling: [1-9]", task)
    if name == "book":
        return task == "growing the book" and done > 4
    return any(Path().glob(_STOP_AT[name]))


def interrupt(name, command):
    pressed = []

    def progress(task, done, total):
        if not pressed and _is_due(name, task, done, total):
            pressed.append(task)
            signal.raise_signal(signal.SIGINT)

    with mock.patch("dlshogi_py.cli.output.progress_lines", lambda: progress):
        run(shlex.split(command))
    assert pressed, name


def write_inputs():
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    result("selfplay --games 2 --nodes 8 --max-moves 32 --precision fp32 -o first")
    next(Path("first").glob("*.hcpe3")).rename("games.hcpe3")
    shutil.rmtree("first")


def write_models():
    result("export train -o model.onnx")
    result("calibrate model.onnx --data games.hcpe3 --positions 16 -o model.int8.onnx")


def keep(folder, target):
    # TensorBoard's files are named after the computer.
    for path in [*folder.rglob("*.lock"), *folder.rglob("events.out.*")]:
        path.unlink()
    shutil.rmtree(target, ignore_errors=True)
    release.copy_files(folder, target, str(folder), release.FOLDER_MARK)
