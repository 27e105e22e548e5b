"""Writes answers.json and files/. It must run under release 0.2, on two cores:

OLD_VENV/bin/python tests/release_0_2/record.py
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))

from support import recording, release  # noqa: E402
from support.commands import result  # noqa: E402

import dlshogi_py  # noqa: E402


def main():
    assert not Path(dlshogi_py.__file__).with_name("study").exists(), "this is later than 0.2"
    with tempfile.TemporaryDirectory() as name, chdir(folder := Path(name)):
        os.environ["DLSHOGI_PY_CACHE"] = tempfile.mkdtemp()
        recording.write_inputs()
        for name, command in release.RUNS.items():
            recording.interrupt(name, command)
            if name == "train":
                recording.write_models()
        recording.keep(folder, HERE / "files")
        losses, analysis = (result(release.QUICK_COMMANDS[x]) for x in ("evaluate", "analyze"))
    answers = {name: losses[name] for name in ("policy_loss", "value_loss")}
    answers["priors"] = {x["move"]: x["prior"] for x in analysis["candidates"]}
    (HERE / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
