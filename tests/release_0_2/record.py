"""Writes surface.json and files/. It must run under release 0.2, on two cores:

OLD_VENV/bin/python tests/release_0_2/record.py OLD_CHECKOUT
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1]))

from support import recording, release

import dlshogi_py


def write_files(folder):
    recording.write_inputs()
    recording.interrupt("train", release.RUNS["train"])
    recording.write_models()
    for name in ("match", "compare", "selfplay", "loop"):
        recording.interrupt(name, release.RUNS[name])
    recording.keep(folder, release.RECORDED / "files")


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
