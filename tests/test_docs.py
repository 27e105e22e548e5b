"""The documented commands and Python run as written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.games import hcpe3_game, random_game

import dlshogi_py
from dlshogi_py import bundled
from dlshogi_py.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES.append(ROOT / "dlshogi_py/bundled/CARD.md")  # not a built copy, whose links lead nowhere
SHORTER = {
    "train": "--samples 8 --batch-size 8",
    "calibrate": "--positions 32",
    "match": "--games 2 --max-moves 18",
    "tournament": "--games 2 --nodes 2 --max-moves 16",
    "book": "--positions 8 --nodes 20",
    "tune": "--games 2 --nodes 2 --max-moves 18",
    "selfplay": "--games 2 --nodes 2 --max-moves 20",
    "compare": "--help",  # tests/arena runs it
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(x, comments=True)[1:] for x in lines if x.startswith("dlshogi-py ")]


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(bundled.NETWORK, "model.onnx")
    Path("games.hcpe3").write_bytes(hcpe3_game(random_game(0, 30)))
    for arguments in commands(page):
        assert run(arguments + SHORTER.get(arguments[0], "").split()) == 0, arguments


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
