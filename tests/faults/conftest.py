"""Inputs that release 0.3 got wrong under default settings."""

import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("files"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "start.txt").write_text("startpos\n")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scripted(tmp_path):
    """The SPEC of an engine that walks its pawns and resigns, with one of its habits."""
    return lambda habit: f"cmd={sys.executable} arg={tmp_path}/scripted-engine.py arg={habit}"


@pytest.fixture
def fake():
    """The SPEC of an engine that plays at random, and the same way each time."""
    return f"cmd={sys.executable} arg={Path(__file__).parents[1]}/support/scripted_engine.py"
