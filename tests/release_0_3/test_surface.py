"""What release 0.3's docs show keeps working. Anything may be added, and nothing taken."""

import importlib.util
import inspect
import tomllib
from pathlib import Path

import pytest
from support import release
from support.commands import result

import dlshogi_py
from dlshogi_py.cli.main import cli
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.usi.replies import identity

ROOT = Path(__file__).parents[2]
PROMISED = release.promised()


def examples(flag):
    """Words that it took in release 0.3: each choice, the ends of its range, or a likely one."""
    ends = [str(flag[end]) for end in ("low", "high") if flag[end] is not None]
    return flag["choices"] or ends or ["0.5" if flag["type"] == "float" else "2"]


@pytest.mark.parametrize("command", PROMISED["commands"])
def test_flags(command):
    flags, now = PROMISED["commands"][command], release.commands()[command]
    parameters = release.parameters(cli.commands[command])
    for name, old in flags.items():
        new = now[name]
        assert (new["type"] == "flag") == (old["type"] == "flag"), name
        assert new["words"] in (old["words"], -1), name
        assert new["repeats"] >= old["repeats"] and new["required"] <= old["required"], name
        for word in examples(old) if old["type"] != "flag" else ():
            value = [word] * old["words"] if old["words"] > 1 else word
            parameters[name].type.convert(value, parameters[name], None)  # it raises to refuse
    needed = {parameter for parameter in parameters.values() if parameter.required}
    assert needed <= {parameters[name] for name in flags}


def test_usi_options():
    now = release.usi_options("\n".join(identity(Options())))
    for name, old in PROMISED["usi_options"].items():
        new = now[name]
        assert new["type"] == old["type"] and set(old["choices"]) <= set(new["choices"]), name
        if old["type"] == "spin":
            assert new["low"] <= old["low"] and new["high"] >= old["high"], name


def test_python_names_and_keywords():
    for path, keywords in PROMISED["python"].items():
        name, _, member = path.partition(".")
        thing = getattr(dlshogi_py, name)
        if member and member not in inspect.get_annotations(thing):
            thing = getattr(thing, member)
        if keywords:
            inspect.signature(thing).bind_partial(**dict.fromkeys(keywords))


def test_settings_of_recipes(old_folder):
    now = release.recipe_settings()
    for kind, settings in PROMISED["recipe_settings"].items():
        assert set(settings) - set(now[kind]) == set(), kind


def test_entry_points_extras_and_documented_files():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for script in PROMISED["scripts"]:
        module, function = project["scripts"][script].split(":")
        assert callable(getattr(importlib.import_module(module), function))
    # Launchers run `-m dlshogi_py usi`, and installed scripts import these two until reinstalled.
    for module in ("__main__", "cli.main", "engine.usi.main"):
        assert importlib.util.find_spec(f"dlshogi_py.{module}")
    assert set(PROMISED["extras"]) <= project["optional-dependencies"].keys()
    assert [path for path in PROMISED["paths"] if not (ROOT / path).is_file()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in release.QUICK_COMMANDS if name != "demo"])
def test_json_keys(old_folder, name):
    """test_stored_runs.py checks the commands that resume, and cli/test_commands.py `demo`."""
    printed = result(release.QUICK_COMMANDS[name])
    assert set(PROMISED["json_keys"][name]) - release.key_paths(printed) == set()
