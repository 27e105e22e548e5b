"""A worker in which copies of a USI engine, each on cores of its own, do the tasks."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from dlshogi_py.generate.teacher import Teacher
from dlshogi_py.jobs.gpu_sharing import device_options, games_that_fit
from dlshogi_py.jobs.tasks import Result, ThreadWorker, Totals
from dlshogi_py.rules.board import Board
from dlshogi_py.rules.entering import DEFAULT_RULE
from dlshogi_py.rules.notation import parse_move
from dlshogi_py.usi_client.client import EngineFault, Reply
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores, rule_options
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.util.errors import UserError, quoted

_PATIENCE = 300.0  # seconds for a move, beyond its byoyomi
_TRIES = 3
_BEST_VISITS = 10_000


class _BadAnswer(Exception):
    pass


class EngineWorker(ThreadWorker[Result], ABC):
    def __init__(self, teacher: Teacher, max_moves: int, hash_size: int = 64) -> None:
        spec, cores, self._temperature = teacher.spec(), own_cores(), teacher.score_temperature
        if teacher.ray:  # one engine on each core that the worker has reserved
            size, count = 1, teacher.threads or 1
        else:
            size = teacher.threads or 1
            count = teacher.workers or games_that_fit([spec], max(1, len(cores) // size))
        # A small hash, since engines clear it before each task. PvInterval 0, since YaneuraOu
        # otherwise leaves out lines that come quickly, and their scores are the targets.
        suggested = rule_options(max_moves, DEFAULT_RULE)
        suggested |= {"USI_Hash": str(hash_size), "PvInterval": "0"}
        if teacher.multipv > 1 and spec.option("MultiPV") is None:
            spec.options["MultiPV"] = str(teacher.multipv)
        with ExitStack() as stack:
            reaper, engines = stack.enter_context(Reaper()), []
            for n, gpu in enumerate(device_options([spec], count)):
                own = [cores[(size * n + i) % len(cores)] for i in range(size)]
                engines.append(
                    ManagedEngine(spec, suggested | gpu, own, reaper, pinned=not teacher.ray)
                )
                stack.callback(engines[-1].stop)
            identity = engines[0].prepare(_PATIENCE)
            self._resources = stack.pop_all()
        super().__init__([partial(self._drive, x) for x in engines], len(engines), (identity,))

    @abstractmethod
    def do(self, task: int, engine: ManagedEngine, counts: Totals) -> Result:
        """It is done again, on a new process, if the engine fails."""

    def close(self) -> None:
        self.closed = True
        self._resources.close()
        super().close()

    def _drive(self, engine: ManagedEngine, counts: Totals) -> None:
        while not self.closed:
            if (task := self.take(0.1)) is not None:
                self.finish(int(task), self._with_retries(task, engine, counts))

    def _with_retries(self, task: int, engine: ManagedEngine, counts: Totals) -> Result:
        for _ in range(_TRIES):
            engine.prepare(_PATIENCE, self.engines[0])  # so that no task depends on the one before
            try:
                result = self.do(task, engine, counts)
                engine.check_game()
                engine.client.send("gameover draw")
                return result
            except _BadAnswer as fault:
                cause = str(fault)
                counts["teacher_faults"] += 1
                engine.stop()
                if self.closed:
                    break
        raise UserError(f"{engine.name} failed {_TRIES} times, last by {cause}")

    def ask(
        self, engine: ManagedEngine, board: Board, words: Sequence[str]
    ) -> tuple[Reply, list[tuple[int, int]]]:
        """Its reply, and a policy target led by its move; none if that is one of `words`."""
        limit, legal = engine.spec.limit, board.legal_moves()
        byoyomi = f"btime 0 wtime 0 byoyomi {round(1000 * limit.byoyomi)}"
        engine.client.send(
            board.usi(), f"go nodes {limit.nodes}" if limit.nodes else f"go {byoyomi}"
        )
        try:
            reply = engine.client.wait_for("bestmove", time.monotonic() + limit.byoyomi + _PATIENCE)
        except EngineFault as fault:
            raise _BadAnswer(f"a {fault.cause} at {board.sfen()}") from None
        if reply is None:
            raise _BadAnswer(f"a hang at {board.sfen()}")
        if (move := "".join(reply.words[1:2])) in words:
            return reply, []
        if move not in legal:
            raise _BadAnswer(f"the illegal move {quoted(move)} at {board.sfen()}")
        lines = {other: score for other, score in reply.found.lines if other in legal}
        best = lines.pop(move, 0)
        # The engine knows something against a line that it scores higher and does not play.
        scores = {move: best} | {other: min(lines[other], best - 1) for other in lines}
        return reply, soft_target(scores, self._temperature)


def soft_target(scores: dict[str, int], temperature: float) -> list[tuple[int, int]]:
    """A softmax of the scores, as visits."""
    best = max(scores.values())
    visits = {
        m: round(_BEST_VISITS * math.exp((x - best) / temperature)) for m, x in scores.items()
    }
    return [(parse_move(move), count) for move, count in visits.items() if count]
