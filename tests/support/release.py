"""Describes the surface of whichever release is installed, and the runs that each has stored.

Each tests/release_*/record*.py runs this under its release, and the tests run it on this tree. So
it may use only what they all have.
"""

import json
import re
import shutil
from pathlib import Path

import click
from support.commands import refusal, result

from dlshogi_py.cli.main import cli

TESTS = Path(__file__).parents[1]
FOLDER_MARK = "{FOLDER}"  # in the stored files, for the path of the folder that holds them

# Each was stopped part of the way through, and goes on when it is given again.
RUNS = {
    "train": "train --data games.hcpe3 --test-data games.hcpe3 --network resnet1x4_fcl1 "
    "--samples 48 --batch-size 8 --device cpu -o train",
    "match": "match --games 4 --nodes 4 --max-moves 12 --openings openings.usi -o match "
    "--engine option.DNN_Model=model.int8.onnx option.Backend=native option.USI_Hash=8 "
    "--engine option.DNN_Model=model.onnx option.Backend=native option.Precision=fp32 "
    "option.USI_Hash=8",
    "compare": "compare model.onnx --recipe study.toml -o study",
    "selfplay": "selfplay --model model.int8.onnx --games 6 --shard-games 2 --nodes 4 "
    "--max-moves 16 --backend native --threads 1 --option DNN_Batch_Size=1 -o selfplay",
    "loop": "loop loop.toml -o loop",
}
_ENGINE = "--engine option.Backend=native option.USI_Hash=8"
_GAMES = "--nodes 4 --max-moves 12 --openings openings.usi"
RUNS_0_3 = RUNS | {
    "train": RUNS["train"].replace("resnet1x4_fcl1", "resnet1x8_fcl1_swish"),
    "qat": "train --init train --qat --data games.hcpe3 --samples 48 --batch-size 8 --device cpu "
    "-o qat",
    "tune": f"tune {_ENGINE} option.DNN_Model=model.onnx option.Precision=int8 "
    f"--parameter C_init=50:250 --games 4 {_GAMES} -o tune",
    "tournament": f"tournament {_ENGINE} name=a option.DNN_Model=model.int8.onnx "
    f"{_ENGINE} name=b option.DNN_Model=model.onnx option.Precision=fp32 "
    f"{_ENGINE} name=c option.DNN_Model=model.onnx option.Precision=int8 "
    f"--games 2 {_GAMES} -o tournament",
    "relabel": f"relabel {'games.hcpe3 ' * 40}--model model.int8.onnx --backend native "
    "--nodes 8 --threads 1 --candidates 1 -o labelled.hcpe3",
    "book": "book --model model.int8.onnx --backend native --threads 1 --positions 30 "
    "--nodes 4000 -o book.db",
    # With no model and no back end given.
    "bundled": f"match --engine option.USI_Hash=8 --engine option.USI_Hash=8 option.C_init=200 "
    f"--games 2 {_GAMES} -o bundled",
}
# With RUNS, every form of --json.
QUICK_COMMANDS = {
    "analyze": "analyze startpos --model model.int8.onnx --backend native --nodes 8",
    "analyze a record": "analyze game.usi --model model.int8.onnx --backend native --nodes 2",
    "analyze a folder": "analyze match/games --model model.int8.onnx --nodes 2 -o reviews",
    "bench": "bench --model model.int8.onnx --backend native --nodes 4",
    "build": "build model.int8.onnx --backend native",
    "calibrate": "calibrate model.onnx --data games.hcpe3 --positions 8 -o again.onnx",
    "convert": "convert games.hcpe3 -o games.hcpe",
    "demo": "demo --byoyomi 50 --max-moves 2",
    "doctor": "doctor --model model.onnx",
    "evaluate": "evaluate --model model.int8.onnx --backend native --data games.hcpe3",
    "export": "export train -o exported.onnx",
    "launcher": "launcher --model model.onnx -o engine",
    "mate": "mate '7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1'",
    "perft": "perft 1",
}
# The keys of these are data, such as the endings that happened.
_TALLIES = ("endings", "reasons", "faults", "skipped", "libraries", "versions")


def promised():
    return json.loads((TESTS / "release_0_3/surface.json").read_text())


def repeat(command, finished):
    """Of a stopped run. The files that the patterns `finished` match must not be made again."""

    def stamps(paths):
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}

    found = [list(Path().glob(pattern)) for pattern in finished]
    assert all(found)
    before = stamps(path for paths in found for path in paths)
    printed = result(command)
    assert stamps(before) == before
    return printed


def answers_of(model, backend):
    """The win rate and the legal moves' priors, in a position with pieces in hand."""
    position = "'startpos moves 7g7f 3c3d 8h2b+ 3a2b'"
    found = result(f"analyze {position} --model {model} --backend {backend} --nodes 1")
    return {"win_rate": found["win_rate"]} | {x["move"]: x["prior"] for x in found["candidates"]}


def key_paths(value, prefix=""):
    """Such as `engines[].name`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    paths = set()
    for key, item in value.items() if isinstance(value, dict) else ():
        path = f"{prefix}.{key}".lstrip(".")
        paths |= {path} if key in _TALLIES else {path, *key_paths(item, path)}
    return paths


def copy_files(source, target, old, new):
    """Copy a folder, with the text `old` replaced by `new` in its JSON files."""
    shutil.copytree(source, target, dirs_exist_ok=True)
    for path in target.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(old.encode(), json.dumps(new)[1:-1].encode()))


def enter_stored(name, folder, monkeypatch):
    """Work in a copy of the files that a release wrote."""
    copy_files(TESTS / name / "files", folder, FOLDER_MARK, str(folder))
    monkeypatch.chdir(folder)


def parameters(command):
    """By each spelling of each flag. Arguments go by their place."""
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    found = {f"argument {n}": p for n, p in enumerate(arguments, 1)}
    for flag in (p for p in command.params if p not in arguments):
        found |= dict.fromkeys([*flag.opts, *flag.secondary_opts], flag)
    return found


def commands():
    def described(parameter):
        return {
            "type": "flag" if getattr(parameter, "is_flag", False) else parameter.type.name,
            "words": parameter.nargs,
            "required": parameter.required,
            "repeats": parameter.multiple,
            "choices": list(getattr(parameter.type, "choices", ())),
            "low": getattr(parameter.type, "min", None),
            "high": getattr(parameter.type, "max", None),
        }

    return {
        name: {spelling: described(x) for spelling, x in parameters(command).items()}
        for name, command in cli.commands.items()
    }


def usi_options(answer):
    """From the lines that answer `usi`."""
    found = {}
    for name, kind, rest in re.findall(r"(?m)^option name (\S+) type (\S+)(.*)", answer):
        low, high = (re.search(rf" {word} (\S+)", rest) for word in ("min", "max"))
        found[name] = {
            "type": kind,
            "choices": re.findall(r" var (\S+)", rest),
            "low": low and int(low[1]),
            "high": high and int(high[1]),
        }
    return found


def recipe_settings():
    """The settings of each kind of recipe, as the message about an unknown one lists them."""
    found, recipe = {}, Path("unknown.toml")
    for kind in ("train", "calibrate", "compare", "selfplay", "loop", "loop [gate]"):
        command, _, table = kind.partition(" ")
        recipe.write_text(f"{table}\nno_such_setting = 1\n")
        error = refusal(f"{command} --recipe {recipe} -o unused")
        found[kind] = error.split("the settings are ")[1].split(", ")
    return found
