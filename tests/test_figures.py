"""`make figures`'s runner. The benchmarks themselves are timed, so no test runs them."""

import shlex
import subprocess
import sys
from pathlib import Path

import figures
import pytest


@pytest.fixture
def started(monkeypatch):
    """The commands that were run. A FAKE answers them, and fails `loader.py`."""
    commands = []
    real = subprocess.run

    def fake(command, **how):
        if command[0] != sys.executable:  # `platform` asks uname
            return real(command, **how)
        commands.append(command)
        failed = command[1].endswith("loader.py")
        return subprocess.CompletedProcess(command, failed, "7 a second\n", "no room\n")

    monkeypatch.setattr(figures.subprocess, "run", fake)
    return commands


def test_a_failure_or_a_missing_file_does_not_stop_the_others(tmp_path, started):
    output = tmp_path / "figures.md"
    words = ["--only", "loader", "perft", "feeding", "--games", str(tmp_path), "-o", str(output)]
    with pytest.raises(SystemExit, match="loader failed"):
        figures.main(words)
    page = output.read_text()
    assert "## loader: FAILED" in page and "no room" in page
    assert "## perft: skipped: no YANEURAOU" in page
    assert "## feeding: measured in" in page and page.endswith("7 a second\n```\n")
    assert [x[2:] for x in started] == [[str(tmp_path)], ["--seconds", "1"]]


def test_a_model_that_cannot_be_calibrated_fails_only_its_benchmark(tmp_path, started):
    (model := tmp_path / "model.onnx").write_text("no model")
    words = ["--model", str(model), "--games", str(tmp_path), "-o", str(tmp_path / "page.md")]
    with pytest.raises(SystemExit, match="library failed"):
        figures.main([*words, "--only", "library", "feeding"])
    assert [Path(x[1]).stem for x in started] == ["feeding"]


def test_every_command_names_a_benchmark_and_only_known_files():
    for command in figures.BENCHMARKS.values():
        script, *words = shlex.split(command)
        assert Path(figures.__file__).with_name(script).is_file()
        names = {word.removesuffix("_INT8") for word in words if word.isupper()}
        assert names <= {*figures.INPUTS, *figures.UNTRAINED}
