"""Workers that label chunks: by a network's raw answers, by its search, or by a USI engine."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dlshogi_py.data.record import Record
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.engine.identity import Identity
from dlshogi_py.engine.resources import request_for
from dlshogi_py.engine.search.report import root_moves
from dlshogi_py.engine.search.search import BAD_OUTPUTS
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.jobs.ray_pool import reserved_cores
from dlshogi_py.jobs.workers import ThreadWorker, Totals, Worker
from dlshogi_py.labelling.chunk import Chunk
from dlshogi_py.labelling.inputs import Games, NumberedGames
from dlshogi_py.labelling.settings import RelabelSettings
from dlshogi_py.progress import Progress, silent
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.features import PACKED_BYTES
from dlshogi_py.rules.notation import format_move
from dlshogi_py.selfplay.position_search import PositionSearch
from dlshogi_py.selfplay.teacher_play import TRIES, Teachers, ask, reply_target
from dlshogi_py.usi_client.client import EngineFault
from dlshogi_py.usi_client.managed_engine import ManagedEngine

_IDLE_SECONDS = 0.05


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


class _LabelWorker(ThreadWorker[bytes]):
    def __init__(self, labellers: Sequence[Callable[[Games], bytes]], identity: Identity) -> None:
        def loop(label: Callable[[Games], bytes]) -> Callable[[Totals], None]:
            def drive(_: Totals) -> None:
                with suppress(_Closed):
                    while not self.closed:
                        if isinstance(chunk := self.take(_IDLE_SECONDS), NumberedGames):
                            self.finish(int(chunk), label(chunk.games))

            return drive

        super().__init__(list(map(loop, labellers)), len(labellers), (identity,))

    def check_open(self, _: object = None) -> None:
        if self.closed:
            raise _Closed


class _NetworkWorker(_LabelWorker):
    def __init__(
        self, settings: RelabelSettings, progress: Progress, notify: Callable[[str], None]
    ) -> None:
        self._settings, self._turn = settings, threading.Lock()
        options = settings.as_selfplay().engine_options()
        options.set("Draw_Ply", 0)
        model = settings.model[0] if settings.model else None
        self._evaluator = load_evaluator(model, request_for(options, progress, notify))
        # One chunk is packed and written while the network has the other.
        labellers = [self._raw, self._raw]
        if settings.nodes:
            self._search = PositionSearch(self._evaluator, options, settings.nodes)
            labellers = [self._searched]
        super().__init__(labellers, Identity.of(self._evaluator))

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


class _EngineWorker(_LabelWorker):
    def __init__(self, settings: RelabelSettings) -> None:
        self._settings, self._teachers = settings, Teachers(settings.as_selfplay(), max_moves=0)

        def labeller(engine: ManagedEngine) -> Callable[[Games], bytes]:
            return lambda games: self._label(engine, games)

        super().__init__(list(map(labeller, self._teachers.engines)), self._teachers.identity)

    def close(self) -> None:
        self.closed = True
        self._teachers.close()
        super().close()

    def _label(self, engine: ManagedEngine, games: Games) -> bytes:
        for _ in range(TRIES):
            self._teachers.prepare(engine)  # so that a chunk does not depend on the one before
            labels = _Labels(games, self._settings)
            try:
                for row, board in enumerate(_boards(games)):
                    self.check_open()
                    self._label_one(engine, board, labels, row)
                engine.check_game()
                engine.client.send("gameover draw")
                return labels.games()
            except EngineFault as fault:
                cause = fault.cause
                engine.stop()
                self.check_open()
        raise UserError(f"{engine.name} failed {TRIES} times, last by a {cause} at {board.sfen()}")

    def _label_one(self, engine: ManagedEngine, board: Board, labels: _Labels, row: int) -> None:
        if not (legal := board.legal_moves()):
            return
        reply = ask(engine, board)
        word, target = "".join(reply.words[1:2]), []
        if word in legal:
            target = reply_target(reply, legal, self._settings.score_temperature)
        elif word not in ("resign", "win"):
            raise UserError(
                f"{engine.name} played the illegal move {quoted(word)} in {board.sfen()}"
            )
        score = reply.found.score
        win_rate = None if score is None else 1 / (1 + math.exp(-score / SCORE_SCALE))
        labels.set(row, target, 1.0 if word == "win" else win_rate)


def local_worker(
    settings: RelabelSettings, progress: Progress, notify: Callable[[str], None]
) -> Worker[bytes]:
    return (
        _EngineWorker(settings) if settings.engine else _NetworkWorker(settings, progress, notify)
    )


def remote_worker(settings: RelabelSettings, copies: Mapping[Path, Path]) -> Worker[bytes]:
    """Made on a node, whose output nobody sees. So its notes go back with its identity."""
    notes: list[str] = []
    model, threads = tuple(copies[x] for x in settings.model), settings.threads or reserved_cores()
    local = dataclasses.replace(settings, model=model, threads=threads)
    worker = local_worker(local, silent, notes.append)
    if notes:
        worker.engines = (dataclasses.replace(worker.engines[0], notes=tuple(notes)),)
    return worker
