"""Writes answers.json and files/. It must run under release 0.3, on two cores:

OLD_VENV/bin/python tests/release_0_3/record.py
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
    assert dlshogi_py.__version__ == "0.3.0"
    with tempfile.TemporaryDirectory() as name, chdir(folder := Path(name)):
        os.environ["DLSHOGI_PY_CACHE"] = tempfile.mkdtemp()
        recording.write_inputs()
        for name, command in release.RUNS_0_3.items():
            recording.interrupt(name, command)
            if name == "train":
                recording.write_models()
        recording.keep(folder, HERE / "files")
        stored, installed = HERE / "files/bundled/match.json", Path(dlshogi_py.__file__).parents[1]
        stored.write_text(stored.read_text().replace(str(installed), release.FOLDER_MARK))

        result("export qat -o qat.onnx")
        answers = {
            f"{model} on {backend}": release.answers_of(model, backend)
            for model in ("model.int8.onnx", "qat.onnx")
            for backend in ("native", "onnxruntime")
        }
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(x)}" for key, x in answers.items())
    (HERE / "answers.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
