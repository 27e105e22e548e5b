"""Workers that label chunks: by a network's raw answers, by its search, or by a USI engine."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from dlshogi_py.data.record import Record
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.engine.batched.position_search import PositionSearch
from dlshogi_py.engine.identity import Identity
from dlshogi_py.engine.scores import win_rate_of
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.engine.search.search import BAD_OUTPUTS
from dlshogi_py.generate.engine_teacher import EngineWorker
from dlshogi_py.generate.labelling.chunk import Chunk
from dlshogi_py.generate.teacher import SEARCH_OPTIONS, Teacher
from dlshogi_py.jobs.tasks import Task, ThreadWorker, Totals
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import PACKED_BYTES
from dlshogi_py.rules.notation import format_move
from dlshogi_py.usi_client.managed_engine import ManagedEngine
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.recipes import Share, between

Games = list[tuple[bytes, int]]  # each in hcpe3, with the number of its first move
_IDLE_SECONDS = 0.05


@dataclass(frozen=True)
class RelabelSettings(Teacher):
    """docs/distilling.md explains each. With a model, no `nodes` takes its raw answers."""

    candidates: Annotated[int, between(1, 593)] = 32
    policy_weight: Share = 1.0  # this and the next are the new labels' shares
    value_weight: Share = 1.0
    score_scale: Annotated[float, between(1, 100_000)] = SCORE_SCALE  # of the old scores
    marks_scale: bool = True  # whether a network's scores are marked as being on dlshogi's scale

    def check(self) -> None:
        if self.engine and (self.model or self.options):
            raise UserError(
                "give a model or an engine, not both; an engine's options go in its SPEC"
            )
        super().check()
        for name in self.named_options():
            if name in SEARCH_OPTIONS and not self.nodes:
                raise UserError(f"{name} is an option of the search, so it needs --nodes")


class _Closed(Exception):
    pass


class _Labels:
    """The new labels of one chunk. They start as none."""

    def __init__(self, games: Games, settings: RelabelSettings) -> None:
        self.chunk, self._settings = Chunk(games), settings
        self.moves = np.zeros((self.chunk.count, settings.candidates), np.uint16)
        self.shares = np.zeros(self.moves.shape, np.float32)
        self.win_rates = np.full(self.chunk.count, np.nan, np.float32)

    def set(self, row: int, target: Sequence[tuple[int, int]], win_rate: float | None) -> None:
        for column, (move, visits) in enumerate(target[: self._settings.candidates]):
            self.moves[row, column], self.shares[row, column] = move, visits
        self.win_rates[row] = np.nan if win_rate is None else win_rate

    def games(self) -> bytes:
        settings = self._settings
        weights = settings.policy_weight, settings.value_weight, settings.score_scale
        marked = settings.marks_scale and not settings.engine
        return self.chunk.relabelled(self.moves, self.shares, self.win_rates, *weights, marked)


def _boards(games: Games) -> Iterator[Board]:
    """Each with its game so far, so that repetitions count."""
    for game, number in games:
        record = Record.from_hcpe3(game, first_number=number)
        board = Board(record.sfen)
        yield board.copy()
        for move in record.moves[:-1]:
            board.push(format_move(move))
            yield board.copy()


class NetworkLabeller(ThreadWorker[bytes]):
    def __init__(self, settings: RelabelSettings) -> None:
        self._settings, self._turn = settings, threading.Lock()
        self._evaluator = evaluator = settings.load_network()
        if settings.nodes:
            self._search = PositionSearch(evaluator, settings.engine_options(), settings.nodes)
        # With no search, one chunk is packed and written while the network has the other.
        loops = [self._drive] * (1 if settings.nodes else 2)
        super().__init__(loops, len(loops), (Identity.of(evaluator),))

    def _drive(self, _: Totals) -> None:
        label = self._searched if self._settings.nodes else self._raw
        with suppress(_Closed):
            while not self.closed:
                if isinstance(task := self.take(_IDLE_SECONDS), Task):
                    self.finish(int(task), label(task.load))

    def check_open(self, _: object = None) -> None:
        if self.closed:
            raise _Closed

    def close(self) -> None:
        super().close()
        self._evaluator.close()

    def _raw(self, games: Games) -> bytes:
        labels = _Labels(games, self._settings)
        packed = np.empty((labels.chunk.count, PACKED_BYTES), np.uint8)
        labels.chunk.pack(self._evaluator.hand_planes, packed)
        with self._turn:
            self.check_open()
            logits, labels.win_rates = self._evaluator.run(packed)
        try:
            labels.chunk.best_moves(logits, labels.moves, labels.shares)
        except ArithmeticError:
            raise UserError(BAD_OUTPUTS) from None
        if not ((labels.win_rates >= 0) & (labels.win_rates <= 1)).all():
            raise UserError(BAD_OUTPUTS)
        return labels.games()

    def _searched(self, games: Games) -> bytes:
        labels = _Labels(games, self._settings)
        found = self._search.search(list(map(game_of, _boards(games))), root_moves, self.check_open)
        for row, moves in enumerate(found):
            if moves and moves[0].proven and moves[0].proven.result != "draw":
                labels.set(row, [(moves[0].move, 1)], moves[0].win_rate)  # as in self-play
            elif moves:
                open_moves = (x for x in moves if not (x.proven and x.proven.result == "loss"))
                labels.set(row, [(x.move, x.visits) for x in open_moves], moves[0].win_rate)
        return labels.games()


class EngineLabeller(EngineWorker[bytes]):
    def __init__(self, settings: RelabelSettings) -> None:
        self._settings = settings
        super().__init__(settings, max_moves=0)

    def do(self, task: int, engine: ManagedEngine, counts: Totals) -> bytes:
        assert isinstance(task, Task)
        labels = _Labels(task.load, self._settings)
        for row, board in enumerate(_boards(task.load)):
            if board.legal_moves():
                reply, target = self.ask(engine, board, ["resign", "win"])
                score = reply.found.score
                win_rate = None if score is None else win_rate_of(score, SCORE_SCALE)
                labels.set(row, target, 1.0 if reply.words[1] == "win" else win_rate)
        return labels.games()
