"""What was left out of the input, and why."""

from collections import Counter
from collections.abc import Callable

from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import ignore, watchers

# Called with the file, the reason (one of a few words), and the place and cause in a sentence.
Reject = Callable[[str, str, str], None]
SHOWN = 20  # of each reason


def refuse(name: str, reason: str, detail: str) -> None:
    """For readers that cannot do without any part of their input."""
    raise UserError(f"{name}: {detail}")


class Skips:
    """A `Reject` that counts by reason, and keeps or also tells of the first few of each."""

    def __init__(self, *, tell: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: list[str] = []
        self._notify = watchers()[1] if tell else ignore

    def __call__(self, name: str, reason: str, detail: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= SHOWN:
            self.examples.append(f"{name}: {detail}")
            self._notify(f"skipped {name}: {detail}")
