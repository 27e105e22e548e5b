"""The documented commands and Python run as written, at small sizes."""

import importlib.util
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path

import pytest
import torch
from support.commands import command, result
from support.games import hcpe3_game, random_game
from support.networks import tiny_network

import dlshogi_py
from dlshogi_py.cli.main import cli
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
from dlshogi_py.study.compare import QUICK

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES.append(ROOT / "dlshogi_py/bundled/CARD.md")  # not a built copy, whose links lead nowhere
# Every other command runs. The examples of `pip` and `make` are the set-up itself.
LEFT_OUT = {
    "--ray auto": "needs a cluster",
    "gpu-check": "needs a GPU",
    "--nnodes": "needs other machines",
    "--nproc-per-node gpu": "needs a GPU",
}
# Of a flag that is given twice the last counts, so these go after the example's own.
_TWO_GAMES = "--games 2 --max-moves 18"
SMALLER = {
    "analyze": "--nodes 4",
    "book": "--positions 8 --nodes 20",
    "calibrate": "--positions 32",
    "compare": "--recipe small.toml --nodes 2 --node-games 2 --byoyomi 20 --time-games 2",
    "csa": "--games 1",
    "match": _TWO_GAMES,
    "selfplay": "--games 2 --nodes 2 --max-moves 20",
    "tournament": _TWO_GAMES,
    "train": "--samples 8 --batch-size 8",
    "tune": _TWO_GAMES,
    "benchmarks/error_cost.py": "--games 2 --nodes 1 --concurrency 1 --ways headroom",
    "benchmarks/selfplay_value.py": "--minutes 0.1 --nodes 2 --samples 256 --games 0",
}
# What stands for the docs' placeholders, and for their larger sizes.
STAND_INS = {
    r"\bBOTH\b": "option.DNN_Model=HERE/5X64.int8.onnx option.Backend=native option.USI_Hash=64",
    r"\b5X64\.int8\.onnx": "model.int8.onnx",
    r"\b(5X64|M)\.onnx": "model.onnx",
    r"cmd=RELEASE_0_3": f"cmd={sys.executable} arg=-m arg=dlshogi_py arg=usi",
    "arg=dlshogi-py-usi": f"arg={sys.executable} arg=-m arg=dlshogi_py arg=usi",
    # A fake, which plays at random.
    r"cmd=(YANEURAOU|\./YaneuraOu)": f"cmd={sys.executable} "
    f"arg={ROOT}/tests/support/scripted_engine.py",
    r"\bGAMES\b": "games.hcpe3",
    r"\bTEST\b": "other.hcpe3",
    r"\bFILE\b": "openings.usi",
    r"--backend B\b": "--backend native",
    r"NAME=VALUE\.\.\.": "Threads=1",
    r"[][]|\|\w+": "",  # a synopsis gets all that is optional, and the first of each choice
    r"\bN-1\b": "1",
    r"\bN\b": "2",
    r"(?<=nodes[ =])\d{2,}": "8",
    r"(?<=byoyomi[ =])\d+": "20",
    "resnet15x224": "resnet1x8",
    "--init bundled": "--init runs/net",
    "--backend triton": "--backend triton --model model.int8.onnx",
}
_COMMAND = re.compile(r"(\w+=\S+ )*(dlshogi-py|torchrun|python benchmarks/\S+|match --engine)\s")
MATE = "7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    """Those of fenced and of indented blocks, in their order."""
    found = re.findall(r"(?ms)^ *```sh\n(.*?)^ *```|^    ([^\n]*)", page.read_text("utf-8"))
    lines = (line.strip() for parts in found for line in "".join(parts).splitlines())
    return [line for line in lines if _COMMAND.match(line)]


def reason_to_leave(line):
    return next((reason for words, reason in LEFT_OUT.items() if words in line), None)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the docs suppose a reader to have."""
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        for name in ("model.onnx", "model.int8.onnx"):
            shutil.copy(ROOT / "tests/release_0_3/files" / name, name)
        games = [hcpe3_game(random_game(seed, 22)) for seed in range(6)]
        Path("games.hcpe3").write_bytes(b"".join(games[1:]))
        Path("other.hcpe3").write_bytes(games[0])
        Path("openings.usi").write_text("startpos moves 7g7f\nstartpos moves 2g2f\n")
        Path("problem.usi").write_text(f"sfen {MATE}\n")
        Path("game.usi").write_text("startpos moves 7g7f 3c3d 2g2f\n")
        result("convert games.hcpe3 -o games/all.csa")
        for name in ("game.kif", "対局.kif", "棋譜フォルダ/1.kif"):
            result(f"convert game.usi -o {name}")
        for name in ("problem.kif", "問題.kif", "問題フォルダ/1.kif"):
            result(f"convert problem.usi -o {name}")
        save_checkpoint(Path("runs/net/last.pt"), Checkpoint(tiny_network(), {}))
        torch.save({"model": tiny_network("resnet1x8_swish").state_dict()}, "checkpoint-100.pth")
        Path("small.toml").write_text("positions = 16\nmax_moves = 18\nrounds = 1\nseconds = 0.01")
        # The user's own file of that name is taken before the project's.
        recipe = (ROOT / "training/loop-laptop.toml").read_text("utf-8")
        sizes = {"generations": 1, "games": 2, "nodes": 2, "max_moves": 18, "samples": 8}
        for name, size in (sizes | {"positions": 8}).items():
            recipe = re.sub(rf"(?m)^{name} = \S+", f"{name} = {size}", recipe)
        Path("training").mkdir()
        Path("training/loop-laptop.toml").write_text(recipe, "utf-8")
    return folder


@contextmanager
def fake_csa_server():
    """Gives its port. It has one game, which the client can declare at once."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    script = ROOT / "tests/faults/files/rule-server.py"
    with subprocess.Popen([sys.executable, script, str(port)]) as server:
        try:
            yield port
        finally:
            server.kill()


def run_example(line):
    for pattern, stand_in in STAND_INS.items():
        line = re.sub(pattern, stand_in.replace("\\", "/"), line)
    words = shlex.split(line.replace("HERE", Path.cwd().as_posix()), comments=True)
    variables = dict(x.split("=") for x in takewhile(lambda x: "=" in x, words))
    words = [x for x in words[len(variables) :] if x not in ("dlshogi-py", "python")]
    words += SMALLER.get(words[0], "").split()
    if line.startswith("match"):  # that page says once which flags this word stands for
        words += ["-o", tempfile.mkdtemp(dir=".")]
    if variables or words[0].endswith(".py"):  # these need a process of their own
        program = [ROOT / words.pop(0)] if words[0].endswith(".py") else ["-m", "dlshogi_py"]
        subprocess.run([sys.executable, *program, *words], env=os.environ | variables, check=True)
        return
    with fake_csa_server() if words[0] == "csa" else nullcontext() as port:
        ran = command(shlex.join(words) + f" --port {port}" * bool(port))
    assert ran.status == 0, f"{line}\n{ran.notes}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(page, inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CSA_PASSWORD", "password")
    for name, size in {"rounds": 1, "seconds": 0.01}.items():  # which have no flags
        monkeypatch.setitem(QUICK, name, size)
    lines = [line for line in commands(page) if not reason_to_leave(line)]
    if any(line.endswith("-o runs/net") for line in lines):
        shutil.rmtree("runs/net")
    for line in lines:
        if "--backend triton" not in line or importlib.util.find_spec("triton"):
            run_example(line)


@pytest.mark.parametrize("line", [x for p in PAGES for x in commands(p) if reason_to_leave(x)])
def test_a_command_that_is_left_out_has_only_flags_that_exist(line):
    name, *words = re.split(r"dlshogi[-_]py ", line)[1].split()
    known = {flag for parameter in cli.commands[name].params for flag in parameter.opts}
    assert {word for word in words if word.startswith("-")} <= known
    pytest.skip(f"not run, since it {reason_to_leave(line)}: {line}")


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and done.stdout, done.stderr.decode(errors="replace")


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
                assert anchor in [
                    re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in titles
                ], (
                    page,
                    anchor,
                )


def test_every_public_name_is_documented():
    text = (ROOT / "docs/python.md").read_text("utf-8")
    members = [
        n
        for kind in (dlshogi_py.Board, dlshogi_py.Engine, dlshogi_py.Network)
        for n in dir(kind)
        if n[0] != "_"
    ]
    members += [*dlshogi_py.Analysis.__annotations__, *dlshogi_py.Candidate.__annotations__]
    assert [n for n in (*dlshogi_py.__all__, *members) if not re.search(rf"[`.]{n}\b", text)] == []
