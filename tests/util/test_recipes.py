from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from dlshogi_py import UserError
from dlshogi_py.util.recipes import check_range, load_settings


@dataclass(frozen=True)
class Settings:
    data: tuple[Path, ...] = ()
    name: str = "default"
    count: int = 1
    rate: float = 0.5
    mirror: bool = True


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **overrides):
        (tmp_path / "recipe.toml").write_bytes(text.encode(encoding))
        return load_settings(Settings, tmp_path / "recipe.toml", overrides)

    return load


def test_arguments_then_the_recipe_then_defaults(load):
    settings = load('name = "recipe"\ncount = 2\nmirror = true', name=None, count=0, mirror=False)
    assert settings == Settings(name="recipe", count=0, rate=0.5, mirror=False)
    assert load("") == load_settings(Settings, None, {}) == Settings()


def test_files_are_relative_to_where_they_are_named(load, tmp_path):
    assert load('data = ["a", "b/c"]').data == (tmp_path / "a", tmp_path / "b/c")
    assert load('data = "a"').data == (tmp_path / "a",)
    assert load('data = "~/a"').data == (Path.home() / "a",)
    assert load('data = "a"', data=["b", Path("c")]).data == (Path("b"), Path("c"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932"])
def test_recipes_saved_on_windows(load, encoding):
    settings = load('# 設定\r\nname = "将棋"\r\ncount = 2\r\n', encoding)
    assert settings == Settings(name="将棋", count=2)


def test_numbers_take_the_type_of_the_setting(load):
    for settings in (
        load("count = 2e6\nrate = 1"),
        load("", count=np.int64(2e6), rate=np.float32(1)),
    ):
        assert settings == Settings(count=2_000_000, rate=1.0)
        assert (type(settings.count), type(settings.rate)) == (int, float)
    assert load("rate = 1e300").rate == 1e300


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cuont = 2", "unknown setting 'cuont'; the settings are data, name, count"),
        ("[train]\ncount = 2", "unknown setting 'train'"),
        ("count = 1.5", "count must be a whole number, not '1.5'"),
        ("count = true", "count must be a whole number"),
        ("count = inf", "count must be a whole number"),
        ('count = "2"', "count must be a whole number, not the text '2'"),
        ("rate = nan", "rate must be a number"),
        pytest.param("rate = " + "9" * 400, "rate must be a number", id="beyond a float"),
        ("rate = -inf", "rate must be a number"),
        ("name = 2026-01-02", "name must be text, not '2026-01-02'"),
        ("count = [1]", "count must be a whole number"),
        ("mirror = 1", "mirror must be true or false"),
        ("name = 2", "name must be text"),
        ("data = [1]", "data must be a list of file names"),
        (r'data = "D:\teacher\new.hcpe"', "single quotes"),
        ("count = 1\nrate = 0,5", "not valid TOML.*line 2"),
        ("count = 1\ncount = 2\n", "not valid TOML.*line 2"),
        pytest.param("count = " + "9" * 5000, "not valid TOML", id="beyond an int"),
        pytest.param("data = " + "[" * 5000, "not valid TOML", id="deep nesting"),
        pytest.param("#" * (2**20 + 1), "larger than the limit", id="too large"),
    ],
)
def test_a_bad_recipe_is_named_with_the_cause(load, text, cause):
    with pytest.raises(UserError, match=rf"recipe\.toml.*{cause}"):
        load(text)


def test_a_bad_argument_is_not_blamed_on_the_recipe(load):
    with pytest.raises(UserError, match=r"^count must be a whole number"):
        load("count = 2", count="many")


@pytest.mark.parametrize("value", [0, 1001, float("nan")])
def test_ranges_include_their_ends_only(value):
    check_range("count", 1, 1, 1000)
    check_range("count", 1000, 1, 1000)
    with pytest.raises(UserError, match="count must be from 1 to 1,000"):
        check_range("count", value, 1, 1000)
