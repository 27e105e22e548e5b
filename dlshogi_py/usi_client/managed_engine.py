"""An engine at the board: started with its options, and started again after a fault."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from dlshogi_py.errors import UserError, quoted
from dlshogi_py.files import decode_text
from dlshogi_py.inference.request import available_cores
from dlshogi_py.usi_client.client import Client, EngineFault
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec

_USI_SECONDS = 30.0
_LOAD_SECONDS = 3600.0  # a first start may calibrate a model and build its engine
_ALWAYS_KNOWN = {"usi_hash", "usi_ponder"}
_CAUSES = {"crash": "ended", "hang": "did not answer", "flood": "flooded its output"}


def own_cores() -> list[int]:
    pinnable = hasattr(os, "sched_getaffinity")
    return sorted(os.sched_getaffinity(0) if pinnable else range(available_cores()))


def rule_options(max_moves: int, entering_king_rule: str) -> dict[str, str]:
    """The rules, under the names that engines know them by."""
    limits = dict.fromkeys(("Draw_Ply", "MaxMovesToDraw"), str(max_moves))
    return limits | {"EnteringKingRule": entering_king_rule}


class ManagedEngine:
    def __init__(
        self,
        spec: EngineSpec,
        suggested: Mapping[str, object],
        cores: Sequence[int],
        reaper: Reaper,
        *,
        pinned: bool = True,
    ) -> None:
        """`suggested` options are set if the engine has them and `spec` does not name them."""
        self.spec, self.name = spec, spec.name
        self.runs = ""  # what this project's engine says that it really runs
        self._suggested, self._cores, self._reaper = suggested, cores, reaper
        self._pinned = pinned and hasattr(os, "sched_setaffinity")
        self._client: Client | None = None

    @property
    def client(self) -> Client:
        assert self._client is not None
        return self._client

    def prepare(self, patience: float) -> None:
        """Get ready for a game. A fault between games costs none, only a restart."""
        try:
            if self._client is None or not self._is_ready(patience):
                self._start()
        except EngineFault:
            self._start()
        self.client.send("usinewgame")

    def dismiss(self, patience: float = 0.0) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close(patience)

    def _is_ready(self, seconds: float) -> bool:
        self.client.send("isready")
        return self.client.wait_for("readyok", time.monotonic() + seconds) is not None

    def _start(self) -> None:
        self.dismiss()
        if self._pinned:  # it is this thread's, and a child inherits it
            before = os.sched_getaffinity(0)
            os.sched_setaffinity(0, self._cores)
        try:
            client = self._client = Client(self.spec, self._reaper)
        finally:
            if self._pinned:
                os.sched_setaffinity(0, before)
        label = self.spec.name or self.spec.program or "dlshogi-py"
        try:
            self._set_options(self._introduction(), label)
            if not self._is_ready(_LOAD_SECONDS):
                raise EngineFault("hang")
        except EngineFault as fault:
            clues = self._clues(decode_text(client.last_line))
            raise UserError(f"{label} {_CAUSES[fault.cause]} while starting{clues}") from None
        for remark in client.remarks if not self.spec.program else []:
            if remark.startswith("error: "):
                raise UserError(f"{label}: {remark.removeprefix('error: ')}")
        self.runs = next((x for x in client.remarks if x.startswith("backend ")), "")

    def _clues(self, last_line: str) -> str:
        clues = f"; it last said {quoted(last_line)}" if last_line else ""
        for name, value in self.spec.options.items() if self.spec.program else ():
            # os.path takes any text, where pathlib raises for a very long one.
            if os.path.exists(value) and not Path(value).is_absolute():  # noqa: PTH110
                return f"{clues}; it runs in its own folder, so give {name} as a full path"
        return clues

    def _introduction(self) -> set[str]:
        self.client.send("usi")
        declared, deadline = set[str](), time.monotonic() + _USI_SECONDS
        while (reply := self.client.receive(deadline)) is not None:
            if reply.words[0] == "usiok":
                return declared
            if reply.words[0] == "id":
                self.name = self.spec.name or " ".join(reply.words[2:])[:80]
            elif reply.words[0] == "option":
                declared.add("".join(reply.words[2:3]).lower())
        raise EngineFault("hang")

    def _set_options(self, declared: set[str], label: str) -> None:
        for name in self.spec.options:
            if name.lower() not in declared | _ALWAYS_KNOWN:
                raise UserError(f"{label} has no option {quoted(name)}")
        wanted = {
            **self._suggested,
            "Threads": len(self._cores),
            "USI_Ponder": str(self.spec.ponder).lower(),
            "Stochastic_Ponder": "false",  # or it would think when it had not been told to
        }
        unnamed = declared - {name.lower() for name in self.spec.options}
        options = {n: v for n, v in wanted.items() if n.lower() in unnamed} | self.spec.options
        self.client.send(*(f"setoption name {n} value {v}" for n, v in options.items()))
