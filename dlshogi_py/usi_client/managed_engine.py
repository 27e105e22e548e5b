"""An engine for a series of games: started with its options, checked, and restarted on faults."""

import dataclasses
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from dlshogi_py.engine.identity import REMARK, Identity
from dlshogi_py.inference.request import available_cores
from dlshogi_py.usi_client.client import Client, EngineFault
from dlshogi_py.usi_client.engine_files import model_digest, program_digest, script_digest
from dlshogi_py.usi_client.offers import ALWAYS_OFFERED, Offer
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.files import decode_line

_USI_SECONDS = 30.0
_LOAD_SECONDS = 3600.0  # a first start may calibrate a model and build its engine
_CAUSES = {"crash": "ended", "hang": "did not answer", "flood": "flooded its output"}
_OUR_NAME = "dlshogi-py"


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
        log: Callable[[str], None] | None = None,
    ) -> None:
        """`suggested` options are set if the engine has them and `spec` does not name them."""
        self.spec, self.name = spec, spec.name
        self._suggested, self._cores, self._reaper = suggested, cores, reaper
        self._pinned = pinned and hasattr(os, "sched_setaffinity")
        self._client: Client | None = None
        self._log = log
        self._offers: dict[str, Offer] = {}  # by their names in lower case
        self._is_ours = not spec.program  # a program may also turn out to be, by its `id name`
        self._program_sha256: str | None = None
        self._unread: list[str] = []  # the last remarks of a process that has ended

    @property
    def client(self) -> Client:
        assert self._client is not None
        return self._client

    @property
    def is_running(self) -> bool:
        return self._client is not None

    def prepare(self, patience: float, expected: Identity | None = None) -> Identity:
        """Get ready for a game, and refuse to play it with anything but what is `expected`.

        An engine that has crashed or hung since its last game is restarted, and loses no game.
        """
        try:
            if self._client is None or not self._is_ready(patience):
                self._start()
        except EngineFault:
            self._start()
        identity = self._identity(self._remarks())
        if expected is not None and (change := identity.change(expected)):
            raise UserError(f"{self._label} {change}; undo that, and the same command goes on")
        self.client.send("usinewgame")
        return identity

    def change_options(self, options: Mapping[str, str]) -> None:
        """Between games. They also hold after a restart."""
        self.spec = self.spec.with_options(options)
        if self._client is not None:
            self._send_options(options)

    def suggest(self, options: Mapping[str, object]) -> None:
        """Between games, in place of the earlier suggestions."""
        self._suggested = options
        if self._client is not None:
            self._send_options(self._acceptable(options))

    def offers(self) -> dict[str, Offer]:
        """Of an engine that is not running. It is started only as far as to list them."""
        try:
            self._start(load=False)
        finally:
            self.stop()
        return self._offers

    def check_game(self) -> None:
        """This engine resigns when it cannot search. Such a game must not count."""
        self._remarks()

    def stop(self, patience: float = 0.0) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close(patience)
            self._unread += client.take_remarks()

    @property
    def _label(self) -> str:
        return self.spec.name or self.spec.program or _OUR_NAME

    def _remarks(self) -> list[str]:
        """Those since the last call. An error of this project's engine is raised."""
        client, remarks, self._unread = self._client, self._unread, []
        remarks += client.take_remarks() if client else []
        for remark in remarks if self._is_ours else []:
            if remark.startswith("error: "):
                raise UserError(f"{self._label}: {remark.removeprefix('error: ')}")
        return remarks

    def _identity(self, remarks: list[str]) -> Identity:
        if told := [
            x.removeprefix(REMARK) for x in remarks if self._is_ours and x.startswith(REMARK)
        ]:
            found = msgspec.json.decode(told[-1], type=Identity)
        else:
            defaults = {name: offer.default for name, offer in self._offers.items()}
            found = Identity(
                model_sha256=model_digest(self.spec, defaults),
                program_sha256=self._program_sha256,
                script_sha256=script_digest(self.spec),
            )
        return dataclasses.replace(found, name=self.name or "unnamed")

    def _is_ready(self, seconds: float) -> bool:
        self.client.send("isready")
        return self.client.wait_for("readyok", time.monotonic() + seconds) is not None

    def _start(self, *, load: bool = True) -> None:
        self.stop()
        self._program_sha256 = program_digest(self.spec) if self.spec.program else None
        if self._pinned:  # a child inherits the cores of the thread that starts it
            before = os.sched_getaffinity(0)
            os.sched_setaffinity(0, self._cores)
        try:
            client = self._client = Client(self.spec, self._reaper, self._log)
        finally:
            if self._pinned:
                os.sched_setaffinity(0, before)
        try:
            self._handshake()
            if load:
                self._set_options()
                if not self._is_ready(_LOAD_SECONDS):
                    raise EngineFault("hang")
        except EngineFault as fault:
            clues = self._clues(decode_line(client.last_line))
            raise UserError(f"{self._label} {_CAUSES[fault.cause]} while starting{clues}") from None

    def _clues(self, last_line: str) -> str:
        clues = f"; it last said {quoted(last_line)}" if last_line else ""
        for name, value in self.spec.options.items() if self.spec.program else ():
            # os.path takes any text, where pathlib raises for a very long one.
            if os.path.exists(value) and not Path(value).is_absolute():  # noqa: PTH110
                return f"{clues}; it runs in its own folder, so give {name} as a full path"
        return clues

    def _handshake(self) -> None:
        self.client.send("usi")
        self._offers, deadline = dict(ALWAYS_OFFERED), time.monotonic() + _USI_SECONDS
        while (reply := self.client.receive(deadline)) is not None:
            if reply.words[0] == "usiok":
                return
            if reply.words[0] == "id":
                self.name = self.spec.name or " ".join(reply.words[2:])[:80]
                self._is_ours = reply.words[2:3] == [_OUR_NAME]
            elif reply.words[0] == "option":
                offer = Offer.parse(reply.words)
                self._offers[offer.name.lower()] = offer
        raise EngineFault("hang")

    def _set_options(self) -> None:
        wanted = {
            **self._suggested,
            "Threads": len(self._cores),
            "USI_Ponder": str(self.spec.ponder).lower(),
            "Stochastic_Ponder": "false",  # or it would think when it had not been told to
        }
        self._send_options(self._acceptable(wanted) | self.spec.options)

    def _acceptable(self, suggested: Mapping[str, object]) -> dict[str, str]:
        """Those that the engine takes, and that its SPEC leaves alone."""
        taken = {}
        for name, value in suggested.items():
            if (offer := self._offers.get(name.lower())) and self.spec.option(name) is None:
                value = offer.nearest(value) if isinstance(value, int) else value
                with suppress(UserError):
                    taken[name] = offer.checked(str(value))
        return taken

    def _send_options(self, options: Mapping[str, str]) -> None:
        lines = []
        for name, value in options.items():
            if (offer := self._offers.get(name.lower())) is None:
                raise UserError(f"{self._label} has no option {quoted(name)}")
            try:  # this engine's were checked with its SPEC, by its own wider rules
                text = offer.checked(value) if self.spec.program else value
            except UserError as error:
                raise UserError(f"{self._label}: {error}") from None
            lines.append(f"setoption name {offer.name} value {text}")
        self.client.send(*lines)
