"""The options' values: checked when they are set, from USI, Python or an .ini file."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dlshogi_py.engine.options import newer as newer_options
from dlshogi_py.engine.options.folder_models import NONE, offered_path
from dlshogi_py.engine.options.table import ABSENT, OPTIONS, REPLACED, Option, Value
from dlshogi_py.util.errors import UserError, check_type, quoted
from dlshogi_py.util.files import or_example, read_lines
from dlshogi_py.util.notes import notify

_BY_NAME = {option.name.lower(): option for option in OPTIONS}
_BY_NAME["usi_multipv"] = _BY_NAME["multipv"]  # the name that some GUIs send unasked
_HINTS = {old.lower(): f"; use {new}" for old, new in REPLACED.items()}
_HINTS |= newer_options.hints()
_HINTS |= dict.fromkeys(map(str.lower, ABSENT), "; it is dlshogi's, and has no counterpart here")
MAX_INI_BYTES = 1 << 20


def find_option(name: str) -> Option:
    check_type("an option's name", name, str, "text")
    if name.lower() not in _BY_NAME:
        near = difflib.get_close_matches(name.lower()[:50], _BY_NAME, n=1, cutoff=0.85)
        near = near or [known for known in _BY_NAME if known.endswith(f"_{name.lower()}")]
        hint = f"; the nearest is {_BY_NAME[near[0]].name}" if near else ""
        raise UserError(f"there is no option {quoted(name)}{_HINTS.get(name.lower(), hint)}")
    return _BY_NAME[name.lower()]


def parse_value(option: Option, value: object) -> Value:
    text = str(value).strip()
    if len(text) > 1 and text[0] == text[-1] == '"':  # as Windows' "Copy as path" gives it
        text = text[1:-1]
    if option.kind == "check":
        expected = "true or false"
        if text.lower() in ("true", "false", "1", "0"):  # XBoard's adapter sends the digits
            return text.lower() in ("true", "1")
    elif option.kind == "spin":
        expected = f"a whole number from {option.low} to {option.high}"
        if re.fullmatch(r"[-+]?[0-9]{1,12}", text) and option.low <= int(text) <= option.high:
            return int(text)
    elif option.name == "Folder_Model":
        # A GUI may remember a file that has gone. Its loading then fails, and no other is played.
        expected = f"{NONE}, or a name such as models/a.onnx"
        if text.lower() in (NONE, ""):
            return NONE
        if text.lower().endswith(".onnx") and "\0" not in str(offered_path(text)):
            return text
    elif option.kind == "combo":
        expected = f"one of {', '.join(option.choices)}"
        for choice in option.choices:
            if choice.lower() == text.lower():
                return choice
    elif option.name == "Devices":
        expected = "GPU numbers such as 0 or 0,1"
        if re.fullmatch(r"[0-9]{1,3}( *, *[0-9]{1,3})*", text):
            return ",".join(dict.fromkeys(str(int(number)) for number in text.split(",")))
    else:
        expected = "a file name"
        if "\0" not in text and len(text) <= 4096:
            return "" if text == "<empty>" else os.path.expanduser(text)  # noqa: PTH111
    raise UserError(f"{option.name} must be {expected}, not {quoted(text)}")


def read_option_file(path: Path) -> Iterator[tuple[str, Value]]:
    """`name=value` lines. Files that it names are relative to it; a bad line is only reported."""
    path = or_example(path)
    if path.name in ("analysis", "beginner", "tournament") and not os.path.lexists(path):
        raise UserError(f"there is no file {path}; that preset is engine/{path.name}.ini")
    lines = [line.strip() for line in read_lines(path, MAX_INI_BYTES)]
    pairs = (line.partition("=") for line in lines)
    present = {name.strip().lower(): text.strip() for name, _, text in pairs}
    newer = present.keys() & newer_options.NEWER_NAMES
    # Beside the newer names, `Threads` means that engine's search threads, not our cores.
    newer |= {"threads"} if newer else set()
    ignored = []
    for number, line in enumerate(lines, 1):
        if not line or line.startswith(("#", ";")) or (line[0], line[-1]) == ("[", "]"):
            continue
        name, equals, text = (part.strip() for part in line.partition("="))
        bare = re.split("[#;]", text)[0]
        try:
            if not equals:
                raise UserError(f"expected name=value, not {quoted(line)}")
            if name.lower() not in newer:
                option = find_option(name)
                # A file name may contain # or ;
                value = parse_value(option, text if option.kind == "filename" else bare)
            elif (ours := newer_options.counterpart(name)) is None:
                ignored += [] if newer_options.changes_nothing(name, bare) else [name]
                continue
            elif ours.lower() in present:  # that value was tuned for a search like this one
                continue
            elif newer_options.is_absolute_fpu(name, present):
                ignored.append(name)
                continue
            else:
                option = find_option(ours)
                value = newer_options.converted(name, bare, option)
        except UserError as error:
            notify(f"error: {path}, line {number}: {error}")
            continue
        if option.kind == "filename" and value:
            value = str(path.absolute().parent / str(value))
        yield option.name, value
    if ignored:
        names = ", ".join(dict.fromkeys(ignored))
        notify(f"{path}: these options of the newer dlshogi have no meaning here: {names}")


def models_ini(model: Path) -> dict[str, Value]:
    """The options in the file beside it, if there is one."""
    if not os.path.exists(path := Path(f"{model}.ini")):  # noqa: PTH110 (pathlib's may raise)
        return {}
    values = read_option_file(path)
    return {name: value for name, value in values if name not in ("DNN_Model", "Folder_Model")}


class Options:
    """`values` are firm: a model's .ini does not change them."""

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        self._values = {option.name: option.default for option in OPTIONS}
        self._firm: set[str] = set()
        for name, value in (values or {}).items():
            self.set(name, value)

    def set(self, name: str, value: object, firm: bool = True) -> None:
        """A firm value wins over a model's .ini even when it is the option's default.

        GUIs send every option, changed or not, so what comes over USI is not firm. An option
        that was once set firmly stays so, since a GUI sends a launcher's values back too.
        """
        option = find_option(name)
        self._values[option.name] = parse_value(option, value)
        if firm:
            self._firm.add(option.name)

    def copy(self) -> "Options":
        return self.over({})

    def over(self, suggested: Mapping[str, Value]) -> "Options":
        """A copy in which `suggested` replaces each default value that is not firm."""
        result = Options()
        result._values, result._firm = dict(self._values), set(self._firm)
        for name, value in suggested.items():
            if name not in self._firm and self._values[name] == find_option(name).default:
                result._values[name] = value
        return result

    @property
    def model(self) -> Path | None:
        """None is the bundled network."""
        if self["Folder_Model"] != NONE:
            return offered_path(self.text("Folder_Model"))
        return Path(self.text("DNN_Model")).absolute() if self["DNN_Model"] else None

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def number(self, name: str) -> int:
        return int(self._values[name])

    def text(self, name: str) -> str:
        return str(self._values[name])
