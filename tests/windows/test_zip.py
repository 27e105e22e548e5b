"""The Windows zip, unpacked under a Japanese name with a space, in a new Wine prefix."""

import json
import os
import shutil
import subprocess
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.searches import MATE_IN_3
from usi_process import UsiProcess

from dlshogi_py import Board

# Wine 8 lacks this library of Windows 10, which rsshogi asks for random numbers.
RANDOM_NUMBERS = """
#include <windows.h>
extern "C" BOOLEAN NTAPI SystemFunction036(void*, ULONG);
extern "C" __declspec(dllexport) BOOL ProcessPrng(void* out, SIZE_T size) {
    return SystemFunction036(out, size);
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    archive = os.environ.get("DLSHOGI_PY_WINDOWS_ZIP")
    if not archive:
        pytest.skip("DLSHOGI_PY_WINDOWS_ZIP is not set; .ci/wine builds the zip")
    prefix = tmp_path_factory.mktemp("wine")
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        stack.callback(shutil.rmtree, prefix, ignore_errors=True)
        patch.delenv("DLSHOGI_PY_CACHE")
        patch.setenv("WINEPREFIX", str(prefix))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("LC_ALL", "C.UTF-8")
        # NumPy needs functions that only Microsoft's C library has, and the zip carries that.
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b")
        subprocess.run(["wineserver", "--persistent"], check=True)
        stack.callback(subprocess.run, ["wineserver", "--kill"])
        subprocess.run(["wine", "winecfg", "-v", "win10"], check=True)
        library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
        if not library.exists():
            command = ["x86_64-w64-mingw32-g++-posix", "-shared", "-static", "-xc++", "-", "-o"]
            subprocess.run([*command, library], input=RANDOM_NUMBERS.encode(), check=True)
        with zipfile.ZipFile(archive) as stream:
            stream.extractall(prefix / "drive_c/将棋 ソフト")
        yield prefix / "drive_c/将棋 ソフト/dlshogi-py"


def run(folder, *arguments):
    command = ["wine", "dlshogi-py.exe", *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)


def plays(engine):
    """Returns the lines of `usi`."""
    engine.send("usi")
    options = engine.until("usiok")
    said = engine.ready(USI_Hash=64)
    assert "backend native, precision int8" in said[-2]
    assert [line for line in said if "error" in line or "calibrating" in line] == []
    board = Board()
    for _ in range(4):
        board.push(engine.go(board.usi()[9:], "btime 0 wtime 0 byoyomi 200")[-1].split()[1])
    assert engine.go(f"sfen {MATE_IN_3}", "nodes 100")[-1].startswith("bestmove 1f5b+")
    engine.send("quit")
    assert engine.process.wait(30) == 0
    return options


def test_the_engine_plays_over_pipes(folder):
    with UsiProcess(["wine", "dlshogi-py-usi.exe"], folder) as engine:
        plays(engine)


def test_a_launcher_plays_with_a_model_and_a_preset(folder):
    network = folder / "python/Lib/site-packages/dlshogi_py/bundled/network.onnx"
    shutil.copy(network, folder / "my model.onnx")
    flags = ["--model", "my model.onnx", "--options", "engine/analysis.ini"]
    script = run(folder, "launcher", *flags, "-o", "私の エンジン")["launcher"]
    assert script == r"C:\将棋 ソフト\dlshogi-py\私の エンジン.bat"
    with UsiProcess(["wine", "cmd", "/c", script], folder.parent) as engine:
        assert "option name MultiPV type spin default 5 min 1 max 593" in plays(engine)


def test_a_record_is_converted(folder):
    shutil.copy(Path(__file__).parents[1] / "data/cases/time-in-a-comment.kif", folder / "棋譜.kif")
    run(folder, "convert", "棋譜.kif", "-o", "棋譜.usi")
    assert Board.from_usi((folder / "棋譜.usi").read_text()).moves[0] == "7g7f"


def test_a_match_of_two_games(folder):
    engine = ["--engine", "option.USI_Hash=32"]
    limits = ["--games", "2", "--nodes", "8", "--max-moves", "40"]
    result = run(folder, "match", *engine, *engine, *limits, "-o", "対局")
    assert result["games"] == 2
    assert set(result["endings"]) <= {"move_limit", "resignation", "checkmate", "repetition"}
    assert len(list((folder / "対局/games").glob("*.csa"))) == 2


def test_the_bundled_network_is_calibrated(folder):
    result = run(folder, "calibrate", "--positions", "64", "-o", "量子化.onnx")
    assert 0 < result["errors"]["policy_kl"] < 0.1
    assert (folder / "量子化.onnx").is_file()


def test_int8_is_compared_with_fp16(folder):
    (folder / "study.toml").write_text("max_moves = 10\nrounds = 1\nseconds = 0.05\n")
    limits = ["--nodes", "4", "--node-games", "2", "--byoyomi", "100", "--time-games", "2"]
    flags = ["--recipe", "study.toml", "--backend", "native"]
    result = run(folder, "compare", *flags, *limits, "-o", "比較")
    assert (result["equal_nodes"]["games"], result["equal_time"]["games"]) == (2, 2)
    assert result["sides"]["int8"]["errors"]["policy_kl"] > 0
    assert len(list((folder / "比較").glob("*.html"))) == 1


def test_an_extra_is_asked_of_the_zips_own_pip(folder):
    command = ["wine", "cmd", "/c", "add-extra.bat", "tensorrt", "--no-index"]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert b"No matching distribution found for tensorrt" in done.stderr
    assert done.returncode == 1


def test_webgpu_is_in_the_zip_and_finds_no_adapter(folder):
    report = run(folder, "doctor")
    (webgpu,) = (found for found in report["backends"] if found["backend"] == "webgpu")
    assert report["libraries"]["onnxruntime-ep-webgpu"] and "finds no adapter" in webgpu["problem"]
    assert report["auto"]["backend"] == "native"


def test_the_gpu_check_runs_from_the_zip(folder):
    report = run(folder, "gpu-check", "--stand-ins", "--only", "selfplay", "-o", "点検")
    assert report["parts"]["selfplay"]["status"] == "passed"
    assert (folder / "点検/gpu-check.md").is_file()
