"""Programs written against release 0.2 keep working. Anything may be added, and nothing taken."""

import importlib.util
import math
import tomllib
from pathlib import Path

import pytest
from support import release

from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.usi.replies import identity

ROOT = Path(__file__).parents[2]
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def narrowed(old, new):
    """The flags or options that are gone, or that refuse something which they used to take."""

    def takes_as_much(before, now):
        def bound(entry, end, otherwise):
            return otherwise if entry[end] is None else entry[end]

        return (
            before["type"].removesuffix(" range") == now["type"].removesuffix(" range")
            and set(before["choices"]) <= set(now["choices"])
            and bound(now, "low", -math.inf) <= bound(before, "low", -math.inf)
            and bound(now, "high", math.inf) >= bound(before, "high", math.inf)
            and now.get("words") in (before.get("words"), -1)
            and now.get("repeats", False) >= before.get("repeats", False)
            and now.get("required", False) <= before.get("required", False)
        )

    return [name for name in old if name not in new or not takes_as_much(old[name], new[name])]


def test_commands_and_flags(promised):
    now = release.commands()
    for command, flags in promised["commands"].items():
        assert narrowed(flags, now[command]) == [], command
        assert [n for n, flag in now[command].items() if flag["required"] and n not in flags] == []


def test_usi_options(promised):
    now = release.usi_options("\n".join(identity(Options())))
    assert narrowed(promised["usi_options"], now) == []


def test_python_names_and_signatures(promised):
    now = release.python_names()
    assert promised["python"].keys() - now.keys() == set()
    for name, old in promised["python"].items():
        if old is None:
            continue
        before, after = ({p: (kind, optional) for p, kind, optional in x} for x in (old, now[name]))
        places = [[p for p in x if x[p][0] in POSITIONAL] for x in (before, after)]
        assert places[1][: len(places[0])] == places[0], name
        for parameter, (kind, optional) in before.items():
            if kind.startswith("VAR_"):
                assert kind in [other for other, _ in after.values()], (name, parameter)
            else:
                assert after[parameter][0] in (kind, "POSITIONAL_OR_KEYWORD"), (name, parameter)
                assert after[parameter][1] >= optional, (name, parameter)
        needed = [p for p, (kind, optional) in after.items() if not optional and "VAR" not in kind]
        assert set(needed) <= before.keys(), name


def test_settings_of_recipes(promised, tmp_path):
    now = release.recipe_settings(tmp_path)
    for kind, settings in promised["recipe_settings"].items():
        assert set(settings) - set(now[kind]) == set(), kind


def test_entry_points_extras_and_documented_files(promised):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for script in promised["scripts"]:
        module, function = project["scripts"][script].split(":")
        assert callable(getattr(importlib.import_module(module), function))
    # Launchers run `-m dlshogi_py usi`, and installed scripts import these two until reinstalled.
    for module in ("__main__", "cli.main", "engine.usi.main"):
        assert importlib.util.find_spec(f"dlshogi_py.{module}")
    assert set(promised["extras"]) <= project["optional-dependencies"].keys()
    assert [path for path in promised["paths"] if not (ROOT / path).is_file()] == []


@pytest.mark.parametrize("name", [name for name in release.QUICK_COMMANDS if name != "demo"])
def test_json_keys(promised, old_folder, name):
    """test_stored_files.py checks the commands that resume, and cli/test_commands.py `demo`."""
    result = release.result_of(release.QUICK_COMMANDS[name])
    assert set(promised["json_keys"][name]) - release.key_paths(result) == set()
