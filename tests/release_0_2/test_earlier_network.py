"""A run that began on another bundled network is refused with a remedy, and the remedy works."""

import importlib
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import release
from support.commands import result

from dlshogi_py import bundled
from dlshogi_py.cli.main import run
from dlshogi_py.network.names import parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.network.weight_files import as_npz
from dlshogi_py.training.settings import TrainingSettings


@contextmanager
def bundling(model):
    """As if the program had started with the variable set."""
    Path("earlier").mkdir(exist_ok=True)
    shutil.copy(model, "earlier/network.onnx")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DLSHOGI_PY_BUNDLED", str(Path("earlier").absolute()))
            importlib.reload(bundled)
            # The settings' types took their files for the word `bundled` as they were imported.
            types = TrainingSettings.__annotations__
            for name, path in (("init", bundled.WEIGHTS), ("teacher", bundled.NETWORK)):
                patch.setitem(types[name].__metadata__[0].extra, "bundled", path)
            yield
    finally:
        importlib.reload(bundled)


@pytest.fixture
def goes_on(old_folder, two_cores, capsys):
    def goes_on(command, model="model.onnx"):
        capsys.readouterr()
        assert run(shlex.split(command)) == 2
        assert "set DLSHOGI_PY_BUNDLED to" in capsys.readouterr().err.splitlines()[-1]
        with bundling(model):
            return result(command)

    return goes_on


def test_self_play(goes_on):
    command = release.RUNS["selfplay"].replace("--model model.int8.onnx ", "")
    printed = goes_on(command, "model.int8.onnx")
    assert (printed["resumed_from"], printed["games"]) == (2, 6)


@pytest.mark.slow
def test_a_study(goes_on):
    printed = goes_on(release.RUNS["compare"].replace("model.onnx ", ""))
    assert (printed["equal_nodes"]["games"], printed["equal_time"]["games"]) == (2, 2)


@pytest.mark.slow
def test_a_match(goes_on):
    engine = "--engine option.Backend=native option.Precision=fp32 option.USI_Hash=8"
    command = f"match {engine} {engine} --nodes 2 --max-moves 4 --openings openings.usi -o new"
    with bundling("model.onnx"):
        result(f"{command} --games 2")
    assert goes_on(f"{command} --games 4")["games"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    ["--init bundled", "--teacher bundled --network resnet1x4_fcl1"],
    ids=["init", "teacher"],
)
def test_training(goes_on, start):
    Path("earlier").mkdir()
    result("export train -o earlier/resnet1x4_fcl1_relu.npz")
    command = f"train {start} --data games.hcpe3 --batch-size 8 --device cpu -o new"
    with bundling("model.onnx"):
        result(f"{command} --samples 8")
    printed = goes_on(f"{command} --samples 16")
    assert (printed["resumed_from"], printed["network"]) == (8, "resnet1x4_fcl1_relu")


@pytest.mark.slow
def test_a_run_that_named_the_earlier_shape(goes_on):
    Path("earlier").mkdir()
    name = "resnet4x96_fcl32_relu"
    Path(f"earlier/{name}.npz").write_bytes(as_npz(PolicyValueNetwork(parse_name(name)), None)[0])
    command = f"train --init bundled --network {name} --data games.hcpe3 --batch-size 8 -o new"
    with bundling("model.onnx"):
        result(f"{command} --device cpu --samples 8")
    printed = goes_on(f"{command} --device cpu --samples 16")
    assert (printed["resumed_from"], printed["network"]) == (8, name)


@pytest.mark.slow
def test_a_loop(goes_on):
    Path("earlier").mkdir()
    result("export train -o earlier/resnet1x4_fcl1_relu.npz")
    recipe = Path("loop.toml")
    recipe.write_text(recipe.read_text().replace('network = "resnet1x4_fcl1"', 'init = "bundled"'))
    assert goes_on(release.RUNS["loop"])["generations"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "analyze --nodes 1",
        "selfplay --games 1 --nodes 2 -o new",
        "train --init bundled --data games.hcpe3",
    ],
)
def test_a_wrong_folder_is_blamed_on_the_variable(old_folder, capsys, command):
    with bundling("model.onnx"):
        Path("earlier/network.onnx").unlink()
        assert run(shlex.split(command + " -o new" * ("train" in command))) == 2
    assert "DLSHOGI_PY_BUNDLED names" in capsys.readouterr().err


def test_another_change_gets_no_such_advice(old_folder, capsys):
    assert run(shlex.split(release.RUNS["selfplay"] + " --seed 9")) == 2
    error = capsys.readouterr().err
    assert "other settings (seed" in error
    assert "DLSHOGI_PY_BUNDLED" not in error
