"""One game on a server. The link is read all the time, since the ending may come at any moment."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from dlshogi_py.arena.online import link as links
from dlshogi_py.arena.online.clocks import Clocks
from dlshogi_py.arena.online.summary import Summary, timed_move, usi_move
from dlshogi_py.arena.referee import Referee
from dlshogi_py.data.text.csa_writer import csa_moves
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.usi_client.client import EngineFault, Reply
from dlshogi_py.usi_client.managed_engine import ManagedEngine
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.notes import notify

RESULTS = {"#WIN": "win", "#LOSE": "loss", "#DRAW": "draw", "#CENSORED": None, "#CHUDAN": None}
_POLL_SECONDS = 0.002
_STOP_SECONDS = 2.0  # for an engine to answer `stop`
_VERDICT_SECONDS = 0.5  # for the server to end a game that the rules have ended
_UNLIMITED_SECONDS = 24 * 3600
_RESTARTS = 3  # of the engine, in one game
_COMMENT_PLIES = 12
_MAX_ENDING_LINES = 10


@dataclass(frozen=True)
class PlayedMove:
    seconds: float
    score: int | None = None  # our engine's, for Black
    expected: str = ""  # the moves that it expected next


class _Ending(Exception):
    """The server has begun to end the game, with this line."""


class OnlineGame:
    def __init__(
        self,
        link: links.Link,
        engine: ManagedEngine,
        summary: Summary,
        clocks: Clocks,
        comments: bool,
    ) -> None:
        self.summary, self.board = summary, Board(summary.sfen)
        self.moves: list[PlayedMove] = []
        self.reason = ""  # the server's word, such as #RESIGN
        self.verdict = ""  # one of RESULTS, once the server has sent it
        self._link, self._engine, self._clocks = link, engine, clocks
        self._comments = comments
        self._searching, self._restarts = False, 0
        self._guess: str | None = None  # the move that the engine ponders on
        for move, units in summary.moves:
            self._push(move, units)

    def play(self, moved: Callable[[], None]) -> None:
        try:
            while True:
                self._our_turn() if self._side == self.summary.side else self._their_turn()
                moved()
        except _Ending as ending:
            self._read_ending(ending.args[0])
        finally:
            self._leave()

    @property
    def _side(self) -> int:
        return game_of(self.board).side

    def _push(self, move: str, units: float, score: int | None = None, expected: str = "") -> None:
        self.moves.append(PlayedMove(self._clocks.charge(self._side, units), score, expected))
        self.board.push(move)

    def _receive(self, seconds: float) -> str | None:
        line = self._link.receive(seconds)
        if line is not None and line[0] in "#%":
            raise _Ending(line)
        return line

    def _expect(self, what: str, seconds: float = 0.0) -> str:
        line = self._link.expect(what, seconds + links.ANSWER_SECONDS)
        if line[0] in "#%":
            raise _Ending(line)
        return line

    def _expect_nothing(self, seconds: float) -> None:
        if (line := self._receive(seconds)) is not None:
            raise self._link.unexpected(line, "waiting for our move")

    def _read_ending(self, line: str) -> None:
        for _ in range(_MAX_ENDING_LINES):
            if line in RESULTS:
                self.verdict = line
                return
            self.reason = line if line[0] == "#" else self.reason
            line = self._link.expect("the game's result")
        raise self._link.unexpected(line, "the game's result")

    def _their_turn(self) -> None:
        unlimited = self.summary.controls[self._side].is_unlimited
        seconds = _UNLIMITED_SECONDS if unlimited else self._clocks.allowance(self._side)
        line = self._expect("the opponent's move", seconds)
        timed = timed_move(line)
        move = timed and usi_move(self.board, timed[0])
        if not (timed and move):
            # Some servers pass on an illegal move, and then end the game for it.
            with suppress(links.Dropped):
                self._receive(_STOP_SECONDS)
            raise self._link.unexpected(line, "a legal move")
        self._push(move, timed[1])

    def _our_turn(self) -> None:
        started = time.monotonic()
        outcome = self.board.outcome(max_moves=self.summary.max_moves)
        is_over = outcome and outcome.reason in ("repetition", "perpetual_check", "move_limit")
        self._expect_nothing(_VERDICT_SECONDS if is_over else 0)
        reply = self._engines_answer(started)
        _, move, _, guess = [*reply.words, "", "", ""][:4]
        if move not in (*self.board.legal_moves(), "win", "resign"):
            notify(f"the engine's move {quoted(move)} is illegal, so it resigns")
            move = "resign"
        self._expect_nothing(0)
        if move in ("win", "resign"):
            self._link.send("%KACHI" if move == "win" else "%TORYO")
            raise self._link.unexpected(self._expect("the game's end"), "the game's end")

        found = reply.found
        text, *line = self._in_csa(found.pv if found.pv[:1] == (move,) else (move,))
        score = found.score and (-found.score if self._side else found.score)
        comment = " ".join([f",'* {score}", *line]) * (self._comments and score is not None)
        sent = time.monotonic()
        self._link.send(text + comment)
        echo = self._expect("the echo of our move")
        if (timed := timed_move(echo)) is None or timed[0] != text:
            raise self._link.unexpected(echo, f"the echo of {text}")
        self._clocks.round_trips.append(time.monotonic() - sent)
        self._push(move, timed[1], score, " ".join(line))
        if self._engine.spec.ponder and guess in self.board.legal_moves():
            expected = self.board.copy()
            expected.push(guess)
            self._go(expected, "go ponder")
            self._guess = guess

    def _in_csa(self, line: tuple[str, ...]) -> list[str]:
        """As far as it is legal."""
        board = Board(self.board.sfen())
        with suppress(UserError):
            for move in line[: 1 + _COMMENT_PLIES]:
                board.push(move)
        return csa_moves(game_of(board).start(), game_of(board).history())

    def _go(self, board: Board, command: str) -> None:
        side, limit, client = self.summary.side, self._engine.spec.limit, self._engine.client
        if limit.nodes or self.summary.controls[side].is_unlimited:
            arguments = Referee(Board(), (limit, limit)).go_arguments(side)
        else:
            arguments = self._clocks.go_arguments(side)
        client.send(board.usi(), f"{command} {arguments}")
        self._searching = True

    def _engines_answer(self, started: float) -> Reply:
        """An engine that fails is started again, while the clock runs."""
        while True:
            try:
                return self._search(started)
            except EngineFault as fault:
                self._engine.stop()
                self._searching, self._guess = False, None
                self._restarts += 1
                if self._restarts > _RESTARTS:
                    notify(f"the engine has failed again ({fault.cause}), so it resigns")
                    return Reply(["bestmove", "resign"], time.monotonic())
                notify(f"the engine has failed ({fault.cause}), and is started again")
                self._engine.prepare(links.ANSWER_SECONDS)

    def _search(self, started: float) -> Reply:
        client, side = self._engine.client, self.summary.side
        guess, self._guess = self._guess, None
        if guess is not None and guess == self.board.moves[-1]:
            client.send("ponderhit")
        else:
            self._stop_searching()
            while client.receive(0) is not None:  # drop any reply that came before this `go`
                pass
            self._go(self.board, "go")
        # An engine that overruns what it was told is stopped, a quarter of the way into the margin.
        usable = self._clocks.usable(side)
        stop_at = started + usable + (self._clocks.allowance(side) - usable) / 4
        stop_at = math.inf if self.summary.controls[side].is_unlimited else stop_at
        give_up_at = math.inf
        while (reply := client.wait_for("bestmove", time.monotonic() + _POLL_SECONDS)) is None:
            self._expect_nothing(0)
            if time.monotonic() >= stop_at:
                client.send("stop")
                stop_at, give_up_at = math.inf, time.monotonic() + _STOP_SECONDS
            if time.monotonic() >= give_up_at:
                raise EngineFault("hang")
        self._searching = False
        return reply

    def _stop_searching(self) -> None:
        if self._searching:
            self._searching = False
            self._engine.client.send("stop")
            if self._engine.client.wait_for("bestmove", time.monotonic() + _STOP_SECONDS) is None:
                raise EngineFault("hang")

    def _leave(self) -> None:
        if not self._engine.is_running:
            return
        try:
            self._stop_searching()
            word = {"#WIN": "win", "#LOSE": "lose"}.get(self.verdict, "draw")
            self._engine.client.send(f"gameover {word}")
        except EngineFault:
            self._engine.stop()  # the next game starts it again
