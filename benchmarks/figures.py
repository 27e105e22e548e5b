"""Runs every speed and error benchmark in turn, and writes their commands and results to one page.

It takes most of an hour on two cores of a quiet x86 Linux machine. A benchmark whose files are
not given is skipped, and one that fails does not stop the others.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cpu_backends import untrained
from flags import existing, run

from dlshogi_py import UserError, calibrate
from dlshogi_py.study.measurements import computer

INPUTS = {
    "MODEL": "a small, long-trained ONNX model",
    "ATTENTION": "a trained ONNX model with attention",
    "DEEP": "a trained ONNX model of 50 convolutions or more",
    "NEARLY_FREE": "an ONNX model with dlshogi's inputs and outputs, and almost no arithmetic",
    "TEST": "an hcpe file of test positions",
    "GAMES": "an hcpe3 file of at least 100,000 positions",
    "MATES": "a .jsonl file of mate problems, as mates.py reads",
    "DLSHOGI": "dlshogi's CPU engine",
    "DLSHOGI_TRAINER": "a folder for training_steps.py's --peer",
    "RELEASE_0_3": "release 0.3's dlshogi-py-usi",
    "YANEURAOU": "a YaneuraOu engine",
}
UNTRAINED = {"LARGE": "resnet10x192_swish", "LARGE_ATTENTION": "exp___i20x256"}

# dlshogi has no cache of evaluations, so ours is off. Neither side runs its solver at the root.
_OURS = "Eval_Cache=false Mate_Root_Search=0"
_DLSHOGI = (
    "--peer DLSHOGI --peer-choice UCT_Threads=1,2 DNN_Batch_Size={sizes} "
    "--peer-option Mate_Root_Search=0 DfPn_Hash=64 PV_Interval=0"
)
_FLOAT = "Backend=onnxruntime Precision=fp32 DNN_Batch_Size=64"
_CORE = f"--model NEARLY_FREE --option {_FLOAT} {_OURS}"
_RELEASE = f"--peer RELEASE_0_3 --peer-option {_FLOAT} {_OURS}"
_LOCKS = f"lock_share.py --model NEARLY_FREE --seconds 0.5 --option {_FLOAT} Mate_Root_Search=0"
_ERRORS = "calibration.py --data TEST --backend native"


def _beside_dlshogi(model: str, seconds: float) -> str:
    return (
        f"versus.py --model {model}_INT8 --seconds {seconds} --option Backend=native "
        f"Precision=int8 {_OURS} {_DLSHOGI.format(sizes='8,32')} DNN_Model={model}"
    )


def _beside(peer: str, backend: str, model: str) -> str:
    """Each side makes its own INT8 form, since release 0.3 cannot read ours."""
    both = f"Precision=int8 {_OURS}"
    return (
        f"versus.py --model {model} --cores 1 --option Backend=native {both} "
        f"--peer {peer} --peer-option Backend={backend} {both}"
    )


_THIS_ENGINE = shlex.quote(str(Path(sys.executable).with_name("dlshogi-py-usi")))
_ON_OPENVINO = "--peer-choice DNN_Batch_Size=2,8,32"
BENCHMARKS = {
    "dlshogi-small": _beside_dlshogi("MODEL", 0.5),
    "dlshogi-attention": _beside_dlshogi("ATTENTION", 0.5),
    "dlshogi-large": _beside_dlshogi("LARGE", 1),
    "dlshogi-large-attention": _beside_dlshogi("LARGE_ATTENTION", 1),
    "dlshogi-search": f"versus.py --seconds 0.5 {_CORE} {_DLSHOGI.format(sizes='32,128')}",
    "release-small": _beside("RELEASE_0_3", "native", "MODEL"),
    "release-large": _beside("RELEASE_0_3", "native", "LARGE"),
    "openvino-small": f"{_beside(_THIS_ENGINE, 'openvino', 'MODEL')} {_ON_OPENVINO}",
    "openvino-large": f"{_beside(_THIS_ENGINE, 'openvino', 'LARGE')} {_ON_OPENVINO}",
    "search-one-core": f"versus.py --seconds 0.5 --cores 1 {_CORE} {_RELEASE}",
    "search-two-cores": f"versus.py --seconds 0.5 {_CORE} {_RELEASE}",
    "tree-memory": f"memory.py {_CORE} USI_Hash=6000 --nodes 1e6 1e7",
    "locks": f"{_LOCKS} USI_Hash=1024",
    "locks-full-tree": f"{_LOCKS} USI_Hash=32",
    "feeding": "feeding.py --seconds 1",
    "backends-small": "cpu_backends.py --model MODEL --rounds 3",
    "backends-large": "cpu_backends.py --model LARGE --seconds 0.3",
    "backends-deep": "cpu_backends.py --model DEEP --seconds 0.3",
    "arm": "arm_instructions.py",
    "errors": f"{_ERRORS} --backend openvino --model MODEL --all",
    "errors-attention": f"{_ERRORS} --model ATTENTION",
    "errors-deep": f"{_ERRORS} --model DEEP",
    "training": "training_steps.py GAMES --peer DLSHOGI_TRAINER --steps 20 --rounds 2 "
    "--variant torch --variant fp32 --variant default",
    "loader": "loader.py GAMES",
    "selfplay": "selfplay_rate.py --peer RELEASE_0_3 --model MODEL --backend native "
    "--precision int8 --nodes 400 --games 16 --threads 1",
    "selfplay-feeding": "selfplay_rate.py --peer RELEASE_0_3 --model NEARLY_FREE "
    "--backend onnxruntime --precision fp32 --nodes 400 --games 100 --rounds 2",
    "library": "library_rates.py GAMES --model MODEL_INT8",
    "responsiveness": "responsiveness.py --starts 4",
    "memory": "memory.py --model NEARLY_FREE --option USI_Hash=256 --seconds 30",
    "mates-race": "mates.py MATES",
    "data": "data_chores.py",
    "perft": "perft.py --peer YANEURAOU",
}
_PROGRAMS = {"arm": ("aarch64-linux-gnu-g++", "qemu-aarch64")}


class Files:
    """The words of a command that stand for files. Untrained and INT8 models are made on demand."""

    def __init__(self, given: dict[str, Path | None], folder: Path) -> None:
        self._given, self._folder = given, folder

    def missing(self, words: list[str]) -> Iterator[str]:
        names = dict.fromkeys(word.removesuffix("_INT8") for word in words)
        return (name for name in names if name in INPUTS and self._given[name] is None)

    def path(self, word: str) -> str:
        if word.startswith("DNN_Model="):
            return "DNN_Model=" + self.path(word.removeprefix("DNN_Model="))
        if word in INPUTS:
            return str(self._given[word])
        if word in UNTRAINED:
            file = self._folder / f"{UNTRAINED[word]}.onnx"
            return str(file if file.exists() else untrained(UNTRAINED[word], self._folder))
        if word.endswith("_INT8"):
            file = self._folder / f"{word.lower()}.onnx"
            if not file.exists():  # few positions will do, since only its speed is measured
                calibrate(self.path(word.removesuffix("_INT8")), file, positions=32)
            return str(file)
        return word


def measure(name: str, files: Files) -> tuple[str, str]:
    """How it went, and what it printed."""
    script, *words = shlex.split(BENCHMARKS[name])
    lacking = [*files.missing(words), *(x for x in _PROGRAMS.get(name, ()) if not shutil.which(x))]
    if lacking:
        return f"skipped: no {', '.join(lacking)}", ""
    started = time.monotonic()
    try:
        command = [sys.executable, str(Path(__file__).with_name(script)), *map(files.path, words)]
    except UserError as error:
        return "FAILED", f"{error}\n"
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return "FAILED", done.stdout + done.stderr
    return f"measured in {time.monotonic() - started:.0f} s", done.stdout


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in INPUTS.items():
        parser.add_argument(
            "--" + name.lower().replace("_", "-"), dest=name, type=existing, help=meaning
        )
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, metavar="NAME", help="%(choices)s")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/figures.md"))
    arguments = parser.parse_args(words)
    output: Path = arguments.output
    output.parent.mkdir(parents=True, exist_ok=True)
    found, failed = computer(), []
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    page = [f"# {found['processor']}, {found['cores']} cores\n\n{versions}\n"]
    with tempfile.TemporaryDirectory() as folder:
        files = Files(vars(arguments), Path(folder))
        for name in arguments.only or BENCHMARKS:
            outcome, printed = measure(name, files)
            print(f"{name}: {outcome}", flush=True)
            failed += [name] * (outcome == "FAILED")
            page.append(f"## {name}: {outcome}\n\n```\n$ {BENCHMARKS[name]}\n{printed}```\n")
            output.write_text("\n".join(page), "utf-8")
    print(f"the results are in {output}")
    if failed:
        sys.exit(f"error: {', '.join(failed)} failed")


if __name__ == "__main__":
    run(partial(main, sys.argv[1:]))
