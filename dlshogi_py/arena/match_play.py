"""A worker for a match: pairs of engines, each pair playing one game at a time."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dlshogi_py.arena.game import play_game
from dlshogi_py.arena.referee import GameRules, Referee
from dlshogi_py.engine.options.values import find_option, parse_value
from dlshogi_py.jobs.gpu_sharing import device_options, may_use_gpu
from dlshogi_py.jobs.tasks import Task, ThreadWorker, Totals
from dlshogi_py.rules.board import Board
from dlshogi_py.usi_client.client import Traffic
from dlshogi_py.usi_client.managed_engine import ManagedEngine, rule_options
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec

_QUIT_SECONDS = 1.0


@dataclass(frozen=True)
class MatchPlan:
    """All that a worker needs in order to play a game from its number."""

    engines: tuple[EngineSpec, EngineSpec]
    rules: GameRules
    patience: float
    openings: Sequence[str]
    log: bool = False


def model_of(spec: EngineSpec) -> Path | None:
    """The model that our own engine is told to load."""
    named = spec.option("DNN_Model")
    path = named and not spec.program and parse_value(find_option("DNN_Model"), named)
    return Path(str(path)) if path else None


def _with_copy(spec: EngineSpec, copies: Mapping[Path, Path]) -> EngineSpec:
    if (model := model_of(spec)) is None or model not in copies:
        return spec
    return spec.with_options({"DNN_Model": str(copies[model])})


class MatchWorker(ThreadWorker[Referee]):
    def __init__(
        self,
        plan: MatchPlan,
        shares: Sequence[Sequence[Sequence[int]]],
        copies: Mapping[Path, Path],
        *,
        pinned: bool,
    ) -> None:
        """`shares` has, for each game at a time, the cores of its two engines."""
        self._plan = plan
        specs = [_with_copy(spec, copies) for spec in plan.engines]
        rules = rule_options(plan.rules.max_moves, plan.rules.entering_king_rule)
        logs = [Traffic() for _ in shares]
        gpus = device_options(specs, len(shares))
        with ExitStack() as stack:
            reaper = stack.enter_context(Reaper())
            self._pairs = [
                [
                    ManagedEngine(
                        spec,
                        rules | gpu if may_use_gpu(spec) else rules,
                        own,
                        reaper,
                        pinned=pinned,
                        log=partial(log.add, str(number)) if plan.log else None,
                    )
                    for number, (spec, own) in enumerate(zip(specs, share, strict=True), 1)
                ]
                for share, gpu, log in zip(shares, gpus, logs, strict=True)
            ]
            # The first pair starts now, so that a mistake shows before anything is stored.
            # Every later game must be played by the same engines as this pair.
            engines = tuple(engine.prepare(plan.patience) for engine in self._pairs[0])
            self._resources = stack.pop_all()
        loops = [partial(self._drive, *each) for each in zip(self._pairs, logs, strict=True)]
        super().__init__(loops, len(shares), engines)

    def close(self) -> None:
        self.closed = True
        with self._resources:
            for engine in (engine for pair in self._pairs for engine in pair):
                engine.stop(0 if self.unfinished else _QUIT_SECONDS)
        super().close()

    def _drive(self, pair: list[ManagedEngine], log: Traffic, counts: Totals) -> None:
        plan = self._plan
        while not self.closed:
            if (number := self.take(0.05)) is None:
                continue
            if isinstance(number, Task):  # it has options for the two engines
                for engine, options in zip(pair, number.load, strict=True):
                    engine.change_options(options)
            for engine, expected in zip(pair, self.engines, strict=True):
                engine.prepare(plan.patience, expected)
            black, white = pair if number % 2 else pair[::-1]
            board = Board.from_usi(plan.openings[(number - 1) // 2 % len(plan.openings)])
            referee = Referee(board, (black.spec.limit, white.spec.limit), plan.rules)
            play_game((black, white), referee, plan.patience)
            for engine in pair:
                engine.check_game()
            referee.log = log.take()
            self.finish(number, referee)
