"""Writes surface.json: what release 0.3 has and its docs show. Run it under that release:

OLD_VENV/bin/python tests/release_0_3/record_surface.py OLD_CHECKOUT
"""

import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))

from support import release  # noqa: E402
from support.commands import result  # noqa: E402

import dlshogi_py  # noqa: E402

NOT_CALLED = ("Analysis", "Candidate", "Outcome", "UserError")  # a program is only given these


def words_of_code(*pages):
    """Those in a block, or between backticks."""
    text = "\n".join(page.read_text("utf-8") for page in pages)
    code = re.findall(r"(?ms)^```.*?^```|^    [^\n]*|`[^`]+`", text)
    return set(re.findall(r"-{0,2}\w[\w-]*", " ".join(code)))


def python_names(page):
    """Each name and member, with its keywords: optional ones, and those in a call that is shown."""
    found, shown, text = {}, words_of_code(page) - {"__init__"}, page.read_text("utf-8")
    for name in dlshogi_py.__all__:
        things = {name: (thing := getattr(dlshogi_py, name))}
        if inspect.isclass(thing):
            members = shown & {*dir(thing), *inspect.get_annotations(thing)}
            things |= {f"{name}.{x}": getattr(thing, x, None) for x in sorted(members)}
        for path, thing in things.items():
            calls = re.findall(rf"`(?:\w+\.)?{path.split('.')[-1]}\(([^`]*)", text)
            in_calls = re.findall(r"\w+", " ".join(calls))
            is_called = callable(thing) and path not in NOT_CALLED
            found[path] = [
                p.name
                for p in (inspect.signature(thing).parameters.values() if is_called else ())
                if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
                and p.name in (in_calls if p.default is p.empty else shown)
            ]
    return found


def json_keys(command, shown):
    with tempfile.TemporaryDirectory() as name, chdir(name):
        release.copy_files(HERE / "files", Path(name), release.FOLDER_MARK, name)
        paths = release.key_paths(result(command))
    return sorted(x for x in paths if set(re.findall(r"\w+", x)) <= shown)


def main(checkout):
    assert dlshogi_py.__version__ == "0.3.0"
    os.environ["DLSHOGI_PY_CACHE"] = tempfile.mkdtemp()
    pages = [*checkout.glob("README*.md"), *checkout.glob("docs/*.md")]
    shown, text = words_of_code(*pages), "".join(x.read_text("utf-8") for x in pages)
    # The docs list a recipe's settings, and say once that each is also a flag.
    flags = shown | {f"--{word.replace('_', '-')}" for word in shown}
    project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
    usi = Path(sys.executable).with_name("dlshogi-py-usi")
    answer = subprocess.run([usi], input="usi\nquit\n", capture_output=True, text=True).stdout
    with tempfile.TemporaryDirectory() as name, chdir(name):
        recipes = release.recipe_settings()
    surface = {
        "commands": {
            name: {x: flag for x, flag in command.items() if x in flags or x[0] != "-"}
            for name, command in release.commands().items()
        },
        "usi_options": {x: y for x, y in release.usi_options(answer).items() if x in shown},
        "python": python_names(checkout / "docs/python.md"),
        "recipe_settings": {kind: [x for x in y if x in shown] for kind, y in recipes.items()},
        "json_keys": {
            name: json_keys(command, shown)
            for name, command in (release.QUICK_COMMANDS | release.RUNS_0_3).items()
        },
        "scripts": sorted(project["scripts"]),
        "extras": sorted(project["optional-dependencies"].keys() & shown),
        "paths": sorted(
            path.relative_to(checkout).as_posix()
            for top in ("calibration", "engine", "training")
            for path in (checkout / top).iterdir()
            if path.is_file() and path.name in text
        ),
    }
    # Deep values stay on one line, so that each flag has a line.
    text = re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", json.dumps(surface, indent=1))
    text = re.sub(r'\n {3}("[^"]*",?)(?=\n)', r" \1", text).replace("\n  ]", " ]")
    (HERE / "surface.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
