"""`csa`: logs in, agrees to a game, plays and saves it, and comes back for the next."""

import re
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from dlshogi_py.arena.online import link as links
from dlshogi_py.arena.online.clocks import Clocks
from dlshogi_py.arena.online.game import OnlineGame
from dlshogi_py.arena.online.link import Dropped, Link, printable
from dlshogi_py.arena.online.records import save_game
from dlshogi_py.arena.online.summary import Summary, parse_summary
from dlshogi_py.usi_client.client import Traffic
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores, rule_options
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import partial_beside
from dlshogi_py.util.notes import notify, progress
from dlshogi_py.util.recipes import check_range

FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 120.0
_MAX_FAILURES = 12  # connections in a row that brought no game
_MAX_SUMMARY_LINES = 20_000
_START_SECONDS = 600  # for the opponent to agree
_UNLIKELY_LENGTH = 8  # of a password that no name holds by chance
_LOGOUT_SECONDS = 1.0
_LOG_SECONDS = 5.0  # between two writes of the log while nothing happens


@dataclass(frozen=True)
class OnlineSettings:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    engine: EngineSpec
    games: int = 1  # 0 is no limit
    margin: float = 0.3  # seconds, on top of the measured delay
    wait: float = 7200.0  # seconds for a pairing
    comments: bool = False
    log: bool = False

    def check(self) -> None:
        for name, text in (("the user's name", self.user), ("the password", self.password)):
            if not re.fullmatch("[!-~]{1,256}", text):
                raise UserError(f"{name} must be 1 to 256 ASCII characters, with no space")
        if not re.fullmatch(r"[\w.:%-]{1,253}", self.host) or self.host.count(":") == 1:
            raise UserError("the host must be a name or an address alone; the port is --port")
        check_range("the port", self.port, 1, 65_535)
        check_range("games", self.games, 0, 1_000_000)
        check_range("the margin in ms", 1000 * self.margin, 0, 60_000)
        check_range("the wait", self.wait, 0.1, 10_000_000)


class Session:
    def __init__(self, settings: OnlineSettings, folder: Path) -> None:
        settings.check()
        self.games: list[dict[str, Any]] = []
        self._settings, self._folder = settings, folder
        self._traffic = Traffic()
        self._has_logged_in = False

    def result(self) -> dict[str, Any]:
        counts = Counter(game["result"] for game in self.games)
        return {
            "games": len(self.games),
            **{"wins": counts["win"], "draws": counts["draw"], "losses": counts["loss"]},
            "unfinished": counts[None],
            "endings": dict(Counter(game["ending"] for game in self.games)),
            "records": self.games,
        }

    def run(self) -> None:
        settings, failures = self._settings, 0
        with partial_beside(self._folder / "game.csa") as trial:
            trial.touch()  # fails now if no game could be saved
        with ExitStack() as stack:
            reaper = stack.enter_context(Reaper())
            stack.callback(self._write_log)
            log = partial(self._log, "engine") if settings.log else None
            engine = ManagedEngine(settings.engine, {}, own_cores(), reaper, pinned=False, log=log)
            stack.callback(engine.stop, 1.0)
            self._report("starting the engine")
            identity = engine.prepare(links.ANSWER_SECONDS)  # before any server waits for it
            for note in filter(None, (*identity.notes, identity.runs)):
                notify(note)
            while True:
                played, cause = len(self.games), ""
                try:
                    self._visit(engine)
                except Dropped as dropped:
                    cause = str(dropped)
                failures = 0 if len(self.games) > played else failures + 1
                if cause and not self._has_logged_in:
                    raise UserError(cause)
                if failures == _MAX_FAILURES:
                    raise UserError(f"{failures} connections in a row brought no game: {cause}")
                is_last = 0 < settings.games <= len(self.games)
                pause = min(FIRST_PAUSE_SECONDS * 2**failures, _LONGEST_PAUSE_SECONDS)
                if cause:
                    notify(cause + f"; connecting again in {pause:g} s" * (not is_last))
                if is_last:
                    return
                time.sleep(pause)

    def _log(self, who: str, line: str) -> None:
        if self._settings.log:
            self._traffic.add(who, line)

    def _write_log(self) -> None:
        if text := self._traffic.take():
            try:
                with (self._folder / "traffic.log").open("ab") as stream:
                    stream.write(text.encode(errors="replace"))
            except OSError as error:  # no reason to lose a game
                notify(f"cannot write the log: {first_line(error)}")

    def _report(self, status: str) -> None:
        self._write_log()
        progress(status, len(self.games), self._settings.games)

    def _visit(self, engine: ManagedEngine) -> None:
        """One connection serves one game, since shogi-server closes it after that."""
        settings = self._settings
        self._report("connecting")
        log = partial(self._log, "server")
        with closing(Link(settings.host, settings.port, settings.password, log)) as link:
            round_trip = self._log_in(link)
            summary = self._read_summary(link)
            engine.suggest(rule_options(summary.max_moves, summary.entering_king_rule))
            engine.prepare(links.ANSWER_SECONDS)
            clocks = Clocks(summary.controls, settings.margin)
            clocks.round_trips.append(round_trip)
            game = OnlineGame(link, engine, summary, clocks, settings.comments)
            link.send(f"AGREE {summary.game_id}".strip())
            line = link.expect("START", _START_SECONDS)
            if line.startswith("REJECT"):
                raise Dropped("the game was rejected")
            if not line.startswith("START"):
                raise link.unexpected(line, "START")
            self._play(game)
            engine.check_game()
            with suppress(Dropped):
                link.send("LOGOUT")
                link.receive(_LOGOUT_SECONDS)

    def _log_in(self, link: Link) -> float:
        """Returns the seconds that the answer took."""
        started = time.monotonic()
        link.send(f"LOGIN {self._settings.user} {self._settings.password}")
        line = link.expect("an answer to LOGIN")
        if line.startswith("LOGIN:incorrect"):
            # After a dropped link, the server may think for a while that we are still there.
            raise Dropped("the server refused the login; check the user and CSA_PASSWORD")
        if not re.fullmatch(r"LOGIN:\S+ OK", line):
            raise link.unexpected(line, "an answer to LOGIN")
        self._has_logged_in = True
        return time.monotonic() - started

    def _read_summary(self, link: Link) -> Summary:
        deadline, line = time.monotonic() + self._settings.wait, None
        while line is None:
            self._report("waiting for a game")
            if (left := deadline - time.monotonic()) <= 0:
                wait = self._settings.wait
                raise UserError(f"the server offered no game in {wait:g} s; --wait allows longer")
            line = link.receive(min(left, _LOG_SECONDS))
        if line != "BEGIN Game_Summary":
            raise link.unexpected(line, "a game summary")
        lines: list[str] = []
        deadline = time.monotonic() + links.ANSWER_SECONDS
        while (line := link.expect("the rest of the game summary")) != "END Game_Summary":
            lines.append(line)
            if len(lines) > _MAX_SUMMARY_LINES or time.monotonic() > deadline:
                raise UserError("the server's game summary has no end")
        try:
            return parse_summary(lines)
        except UserError as error:
            with suppress(Dropped):
                link.send("REJECT")
            cause = link.hide(str(error))
            raise UserError(f"the server's game summary is malformed: {cause}") from None

    def _public(self, text: str) -> str:
        """A name from the server. A secret that is in it by chance would show by being masked."""
        password = self._settings.password
        if len(password) >= _UNLIKELY_LENGTH and password not in self._settings.user:
            text = text.replace(password, "***")
        return printable(text)

    def _play(self, game: OnlineGame) -> None:
        started = datetime.now()
        players = " against ".join(map(self._public, game.summary.names))
        try:
            game.play(lambda: self._report(f"{players}, move {game.board.move_number}"))
        finally:
            self.games.append(saved := save_game(game, started, self._folder, self._public))
            notify(
                f"{players}: {saved['result'] or 'no result'} ({saved['ending']}) "
                f"after {saved['moves']} moves; saved as {saved['file']}"
            )
