"""The options that an engine lists, and the values that it takes for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dlshogi_py.util.errors import UserError, quoted

_KEYWORD = re.compile(r" (type|default|min|max|var)(?= |$)")
_WHOLE = re.compile(r"[-+]?[0-9]{1,20}")


@dataclass(frozen=True)
class Offer:
    name: str
    kind: str = "string"
    default: str = ""
    low: int | None = None
    high: int | None = None
    choices: tuple[str, ...] = ()

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        """Of a line that begins `option name`."""
        name, *rest = _KEYWORD.split(" ".join(words[2:]))
        pairs = list(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))
        fields = dict(reversed(pairs))
        low, high = (
            int(x) if _WHOLE.fullmatch(x := fields.get(k, "")) else None for k in ("min", "max")
        )
        choices = tuple(value for key, value in pairs if key == "var")
        return cls(
            name, fields.get("type", "string"), fields.get("default", ""), low, high, choices
        )

    def checked(self, value: str) -> str:
        """In the engine's own spelling. Engines drop any other value in silence, and play on."""
        text, choices = value.strip().lower(), self.choices
        if self.kind == "spin":
            if _WHOLE.fullmatch(text) and self.nearest(int(text)) == int(text):
                return text
            expected = "a whole number" + f" from {self.low}" * (self.low is not None)
            expected += f" to {self.high}" * (self.high is not None)
        else:
            if self.kind == "check":
                text, choices = {"1": "true", "0": "false"}.get(text, text), ("true", "false")
            if not choices or value in choices:
                return value
            if found := [x for x in choices if x.lower() == text]:
                return found[0]
            expected = f"one of {', '.join(choices)}"
        raise UserError(f"{self.name} must be {expected}, not {quoted(value)}")

    def nearest(self, number: int) -> int:
        number = number if self.low is None else max(number, self.low)
        return number if self.high is None else min(number, self.high)


# GUIs send these to every engine, so many engines do not list them.
ALWAYS_OFFERED = {"usi_hash": Offer("USI_Hash", "spin"), "usi_ponder": Offer("USI_Ponder", "check")}
