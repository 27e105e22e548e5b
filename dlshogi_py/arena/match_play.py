"""A worker for a match: pairs of engines, each pair playing one game at a time."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dlshogi_py.arena.game import play_game
from dlshogi_py.arena.referee import GameRules, Referee
from dlshogi_py.jobs.workers import ThreadWorker, Totals
from dlshogi_py.rules.board import Board
from dlshogi_py.usi_client.managed_engine import ManagedEngine, rule_options
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec

_QUIT_SECONDS = 1.0


@dataclass(frozen=True)
class Fixture:
    engines: tuple[EngineSpec, EngineSpec]
    rules: GameRules
    patience: float
    openings: Sequence[str]


def model_of(spec: EngineSpec) -> Path | None:
    """The model that our own engine is told to load."""
    named = (value for name, value in spec.options.items() if name.lower() == "dnn_model" and value)
    return None if spec.program else next(map(Path, named), None)


def _with_copy(spec: EngineSpec, copies: Mapping[Path, Path]) -> EngineSpec:
    if (model := model_of(spec)) is None or model not in copies:
        return spec
    others = {name: value for name, value in spec.options.items() if name.lower() != "dnn_model"}
    return dataclasses.replace(spec, options=others | {"DNN_Model": str(copies[model])})


class MatchWorker(ThreadWorker[Referee]):
    """Its `runs` is JSON: each engine's name, and what it says that it runs."""

    def __init__(
        self,
        fixture: Fixture,
        shares: Sequence[Sequence[Sequence[int]]],
        copies: Mapping[Path, Path],
        *,
        pinned: bool,
    ) -> None:
        """`shares` has the cores of each engine at each table."""
        self._fixture = fixture
        specs = [_with_copy(spec, copies) for spec in fixture.engines]
        suggested = rule_options(fixture.rules.max_moves, fixture.rules.entering_king_rule)
        with ExitStack() as stack:
            reaper = stack.enter_context(Reaper())
            self._tables = [
                [
                    ManagedEngine(x, suggested, own, reaper, pinned=pinned)
                    for x, own in zip(specs, share, strict=True)
                ]
                for share in shares
            ]
            for engine in self._tables[0]:  # so that a mistake shows before anything is kept
                engine.prepare(fixture.patience)
            self._resources = stack.pop_all()
        runs = json.dumps([(engine.name or "unnamed", engine.runs) for engine in self._tables[0]])
        super().__init__(
            [partial(self._drive, engines) for engines in self._tables], len(shares), runs
        )

    def close(self) -> None:
        self.closed = True
        with self._resources:
            for engine in (engine for table in self._tables for engine in table):
                engine.dismiss(0 if self.unfinished else _QUIT_SECONDS)
        super().close()

    def _drive(self, engines: list[ManagedEngine], counts: Totals) -> None:
        fixture = self._fixture
        while not self.closed:
            if (number := self.take(0.05)) is None:
                continue
            for engine in engines:
                engine.prepare(fixture.patience)
            black, white = engines if number % 2 else engines[::-1]
            board = Board.from_usi(fixture.openings[(number - 1) // 2 % len(fixture.openings)])
            referee = Referee(board, (black.spec.limit, white.spec.limit), fixture.rules)
            play_game((black, white), referee, fixture.patience)
            self.finish(number, referee)
