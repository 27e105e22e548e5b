"""The option names of the newer dlshogi, whose search is lc0's, as a model's .ini may have them."""

import re
from collections.abc import Mapping

from dlshogi_py.engine.options.table import Option
from dlshogi_py.util.errors import UserError, quoted

# Our option, and how many of the newer one's units make one of its own.
_CONVERTED = {
    "cpuct": ("C_init", 20),
    "cpuctbase": ("C_base", 1),
    "fpuvalue": ("C_fpu_reduction", 20),
    "cpuctatroot": ("C_init_root", 20),
    "cpuctbaseatroot": ("C_base_root", 1),
    "fpuvalueatroot": ("C_fpu_reduction_root", 20),
    "policytemperature": ("Softmax_Temperature", 10),
    "minibatchsize": ("DNN_Batch_Size", 1),
}
# What this search always does.
_FIXED = {
    "cpuctfactor": "2000",
    "cpuctfactoratroot": "2000",
    "roothasowncpuctparams": "true",
    "fpustrategy": "reduction",
    "fpustrategyatroot": "reduction",
}
_OTHERS = ("taskworkers", "maxconcurrentsearchers", "dnn_cache_size")
NEWER_NAMES = frozenset((*_CONVERTED, *_FIXED, *_OTHERS))


def counterpart(name: str) -> str | None:
    return _CONVERTED[name.lower()][0] if name.lower() in _CONVERTED else None


def hints() -> dict[str, str]:
    """For someone who sets one of them outside a file."""
    return {
        name: f"; use {ours}" + f", with the value divided by {units}" * (units > 1)
        for name, (ours, units) in _CONVERTED.items()
    }


def is_absolute_fpu(name: str, texts: Mapping[str, str]) -> bool:
    """Whether it is a value for unvisited moves, where ours is a reduction from their parent's."""
    strategy = name.lower().replace("fpuvalue", "fpustrategy")
    return strategy != name.lower() and texts.get(strategy, "").lower().startswith("absolute")


def changes_nothing(name: str, text: str) -> bool:
    return _FIXED.get(name.lower()) == text.strip().lower()


def converted(name: str, text: str, option: Option) -> int:
    """The nearest value of `option`, which is the counterpart of `name`."""
    units, text = _CONVERTED[name.lower()][1], text.strip()
    low, high = units * option.low, units * option.high
    if not re.fullmatch(r"[-+]?[0-9]{1,12}", text) or not low <= int(text) <= high:
        raise UserError(f"{name} must be a whole number from {low} to {high}, not {quoted(text)}")
    if 0 < int(text) < units:
        raise UserError(f"{name} is in thousandths, so {text} is almost 0; 2.5 is written 2500")
    return round(int(text) / units)
