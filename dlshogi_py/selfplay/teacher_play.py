"""A worker in which USI engines, each on cores of its own, play both sides of their games."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.jobs.gpu_sharing import device_options, games_that_fit
from dlshogi_py.jobs.workers import ThreadWorker, Totals
from dlshogi_py.rules.board import Board
from dlshogi_py.rules.entering import DEFAULT_RULE
from dlshogi_py.rules.notation import parse_move
from dlshogi_py.selfplay.game_state import GameState, Played
from dlshogi_py.selfplay.settings import SelfplaySettings
from dlshogi_py.usi_client.client import EngineFault, Reply
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores, rule_options
from dlshogi_py.usi_client.reaper import Reaper

_PATIENCE = 300.0  # seconds for a move, beyond its byoyomi
TRIES = 3
_BEST_VISITS = 10_000


class _BadAnswer(Exception):
    pass


class Teachers:
    """As many copies of the engine as the settings have cores for. The first one is running."""

    def __init__(self, settings: SelfplaySettings, max_moves: int) -> None:
        spec, cores = settings.teacher(), own_cores()
        if settings.ray:  # one engine on each core that the worker has reserved
            size, count = 1, settings.threads or 1
        else:
            size = settings.threads or 1
            count = settings.workers or games_that_fit([spec], max(1, len(cores) // size))
        # A small hash, since engines clear it before each game. PvInterval 0, since YaneuraOu
        # otherwise leaves out lines that come quickly, and their scores are the targets.
        suggested = rule_options(max_moves, DEFAULT_RULE) | {
            "USI_Hash": "64",
            "PvInterval": "0",
        }
        if settings.multipv > 1 and "multipv" not in map(str.lower, spec.options):
            spec.options["MultiPV"] = str(settings.multipv)
        with ExitStack() as stack:
            reaper = stack.enter_context(Reaper())
            self.engines = [
                ManagedEngine(
                    spec,
                    suggested | gpu,
                    [cores[(size * n + i) % len(cores)] for i in range(size)],
                    reaper,
                    pinned=not settings.ray,
                )
                for n, gpu in enumerate(device_options([spec], count))
            ]
            for engine in self.engines:
                stack.callback(engine.stop)
            self.identity = self.engines[0].prepare(_PATIENCE)
            self._resources = stack.pop_all()

    def prepare(self, engine: ManagedEngine) -> None:
        engine.prepare(_PATIENCE, self.identity)

    def close(self) -> None:
        self._resources.close()


class TeacherWorker(ThreadWorker[Played]):
    def __init__(self, settings: SelfplaySettings, openings: Sequence[str]) -> None:
        self._settings, self._openings = settings, openings
        self._teachers = teachers = Teachers(settings, settings.max_moves)
        loops = [partial(self._drive, engine) for engine in teachers.engines]
        super().__init__(loops, len(loops), (teachers.identity,))

    def close(self) -> None:
        self.closed = True
        self._teachers.close()
        super().close()

    def _drive(self, engine: ManagedEngine, counts: Totals) -> None:
        while not self.closed:
            if (number := self.take(0.1)) is not None:
                self.finish(number, self._play(engine, number, counts))

    def _play(self, engine: ManagedEngine, number: int, counts: Totals) -> Played:
        for _ in range(TRIES):
            state = GameState(number, self._settings, self._openings)
            self._teachers.prepare(engine)
            try:
                while state.end is None:
                    self._move(state, reply := ask(engine, state.board))
                    counts["playouts"] += reply.found.nodes
                engine.check_game()
                engine.client.send("gameover draw")
                return state.played()
            except (EngineFault, _BadAnswer) as fault:
                cause = f"a {fault.cause}" if isinstance(fault, EngineFault) else str(fault)
                counts["teacher_faults"] += 1
                engine.stop()
                if self.closed:
                    break
        raise UserError(f"{engine.name} failed {TRIES} times in game {number + 1}, last by {cause}")

    def _move(self, state: GameState, reply: Reply) -> None:
        word, legal = "".join(reply.words[1:2]), state.board.legal_moves()
        if word == "resign":
            state.resign()
        elif word not in legal:  # a true declaration has ended the game already
            raise _BadAnswer(f"the illegal move {quoted(word)}")
        elif reply.found.score is None:
            state.play(parse_move(word), 0, [(parse_move(word), 1)])
        elif not state.resigns_at(1 / (1 + math.exp(-reply.found.score / SCORE_SCALE))):
            target = reply_target(reply, legal, self._settings.score_temperature)
            state.play(parse_move(word), reply.found.score or 1, target)


def ask(engine: ManagedEngine, board: Board) -> Reply:
    limit = engine.spec.limit
    byoyomi = f"btime 0 wtime 0 byoyomi {round(1000 * limit.byoyomi)}"
    engine.client.send(board.usi(), f"go nodes {limit.nodes}" if limit.nodes else f"go {byoyomi}")
    reply = engine.client.wait_for("bestmove", time.monotonic() + limit.byoyomi + _PATIENCE)
    if reply is None:
        raise EngineFault("hang")
    return reply


def reply_target(reply: Reply, legal: Sequence[str], temperature: float) -> list[tuple[int, int]]:
    """Of a reply whose move is legal. That move comes first."""
    lines = {move: score for move, score in reply.found.lines if move in legal}
    best = lines.pop(move := reply.words[1], 0)
    # The engine knows something against a line that it scores higher and does not play.
    return soft_target({move: best} | {x: min(lines[x], best - 1) for x in lines}, temperature)


def soft_target(scores: dict[str, int], temperature: float) -> list[tuple[int, int]]:
    """A softmax of the scores, as visits."""
    best = max(scores.values())
    visits = {
        m: round(_BEST_VISITS * math.exp((x - best) / temperature)) for m, x in scores.items()
    }
    return [(parse_move(move), count) for move, count in visits.items() if count]
