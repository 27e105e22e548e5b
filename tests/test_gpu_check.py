"""`gpu-check`'s runner, and those of its parts that a FAKE GPU can run."""

import json
from pathlib import PureWindowsPath

import pytest
from support.fake_kernels import add_triton
from support.fake_tensorrt import FakeMachine
from support.fake_torch_cuda import install_fake_torch_cuda

from dlshogi_py.cli.main import run as command
from dlshogi_py.gpu_check import checks, parts, run
from dlshogi_py.gpu_check.checks import CheckFailed
from dlshogi_py.gpu_check.setting import Setting
from dlshogi_py.gpu_check.tables import markdown


@pytest.mark.slow
def test_a_part_that_fails_or_crashes_does_not_stop_the_others(tmp_path, monkeypatch):
    plan = [
        run.Part("speeds", "bundled"),
        run.Part("no_such_part"),
        run.Part("game", "", ("absent",)),
    ]
    monkeypatch.setattr(run, "plan", lambda *_: [*plan, run.Part("sums", needs=("triton",))])
    pytest.importorskip("triton")
    assert command(["gpu-check", "--stand-ins", "-o", str(tmp_path)]) == 1
    found = json.loads((tmp_path / "gpu-check.json").read_bytes())["parts"]
    assert [x["status"] for x in found.values()] == ["FAILED", "FAILED", "skipped", "passed"]
    assert "AttributeError" in found["no_such_part"]["log"][-1]
    assert "| sums | passed |" in (tmp_path / "gpu-check.md").read_text()


def test_a_part_is_stopped_at_its_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_PART_SECONDS", 0.001)
    assert command(["gpu-check", "--stand-ins", "--only", "game", "-o", str(tmp_path)]) == 1
    assert "| game | out of time |" in (tmp_path / "gpu-check.md").read_text()


def test_the_sums_on_a_fake_gpu_and_a_kernel_that_misses_a_tile(monkeypatch):
    fake = add_triton(FakeMachine(monkeypatch), monkeypatch)
    assert checks.check_sums(0, (32,), 1).startswith("exact with 3 kernels") and not fake.live
    sound = fake.run_kernel
    fake.run_kernel = lambda code, blocks, *rest: sound(code, blocks - 1, *rest)
    with pytest.raises(CheckFailed, match="sums are wrong"):
        checks.check_sums(0, (32,), 1)


@pytest.mark.slow
def test_speeds_are_ratios_to_torch_and_a_failed_way_is_named(tmp_path, monkeypatch):
    FakeMachine(monkeypatch).fail["build_serialized_network"] = 2
    install_fake_torch_cuda(monkeypatch)
    setting = Setting(
        tmp_path, 0, True, ["tensorrt int8", "tensorrt fp16", "tensorrt symmetric", "torch fp16"]
    )
    found = parts.speeds(setting, "resnet1x4_fcl4")
    assert found["failed"] and found["summary"].startswith(
        "tensorrt fp16: TensorRT could not build"
    )
    assert [row["ratios"]["torch fp16"] for row in found["rows"]] == [1, 1]
    report = {"gpu": "Fake", "cores": 2, "libraries": {}, "verdict": ""}
    text = markdown(report | {"parts": {"speeds": found | {"status": "FAILED", "seconds": 1}}})
    assert (
        "| Batch | tensorrt int8 | tensorrt symmetric | torch fp16 |" in text
        and text.count("(1.00x) |\n") == 2
    )


@pytest.mark.slow
def test_tensorrt_is_timed_in_each_form(tmp_path, monkeypatch):
    FakeMachine(monkeypatch)
    setting = Setting(tmp_path, 0, True, [])
    for way, form in (("tensorrt int8", "accurate"), ("tensorrt symmetric", "symmetric")):
        assert run.Part("answers", way, ("tensorrt",)) in run.plan(False, True, [])
        with setting.load(way, "resnet1x4_fcl4") as evaluator:
            assert evaluator.info.form == form


def test_a_gpu_has_not_passed_while_tensorrt_is_unchecked():
    results = {"sums": {"status": "passed"}}
    assert run.verdict(results, stand_ins=False) == (0, "Every part passed.")
    results["answers tensorrt int8"] = {"status": "skipped", "summary": "it is not installed"}
    status, reason = run.verdict(results, stand_ins=False)
    assert status == 3 and reason.startswith("TensorRT was NOT checked, and neither of its INT8")
    assert run.verdict(results | {"game": {"status": "out of time"}}, stand_ins=False)[0] == 1


def test_the_report_names_no_folder():
    lines = [
        'File "/home/a user/src/x.py", line 3',
        r"cannot open C:\Users\Some One\models\m.onnx: 3/4 done, 5 MB/s",
        repr(r"D:\my own long name\m.onnx"),
    ]
    found = run.without_folders({"log": lines, "n": 3}, [PureWindowsPath(r"D:\my own long name")])
    hidden = ['File "x.py", line 3', "cannot open m.onnx: 3/4 done, 5 MB/s", "'m.onnx'"]
    assert found == {"log": hidden, "n": 3}
