"""A worker in which the network searches as many games at once as its batches have rows."""

import time
from collections.abc import Sequence
from functools import partial

from dlshogi_py.data.record import MAX_SCORE
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.engine.batched.game_batch import GameBatch
from dlshogi_py.engine.batched.position_search import rows_of
from dlshogi_py.engine.batched.root_search import RootSearch
from dlshogi_py.engine.identity import Identity
from dlshogi_py.engine.lane import Lane
from dlshogi_py.engine.running_search import search_settings
from dlshogi_py.engine.scores import centipawns
from dlshogi_py.generate.selfplay.game_state import MATE_PLIES, GameState, Played
from dlshogi_py.generate.selfplay.opponent import Opponent
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.jobs.tasks import Engines, Task, ThreadWorker, Totals, Turn, summed
from dlshogi_py.rules import dfpn
from dlshogi_py.util.errors import UserError

_SHORT_MATE_PLIES = 3
_IDLE_SECONDS = 0.02


class _Player:
    """Plays games one after another in one row of a batch, starting a search for each move."""

    def __init__(self, root: RootSearch, worker: "NetworkWorker", solver: dfpn.Solver) -> None:
        self.root, self._worker, self._solver = root, worker, solver
        self._state: GameState | None = None
        self._full = True

    @property
    def idle(self) -> bool:
        return self._state is None

    def take_result(self) -> None:
        state, settings = self._state, self._worker.settings
        assert state is not None
        early = state.moves_played < settings.temperature_moves
        move, win_rate, target = self.root.result(settings.temperature * early, settings.cutoff)
        if not state.resigns_at(win_rate):
            # A score of 0 would be read as none.
            state.play(move, centipawns(win_rate, SCORE_SCALE) or 1, target if self._full else ())

    def go_on(self) -> None:
        """Play the moves that need no search, until one does or no game is left to play."""
        worker, settings = self._worker, self._worker.settings
        while True:
            if (state := self._state) is not None and state.end is not None:
                worker.finish(state.number, state.played())
                state = self._state = None
            if state is None:
                if (number := worker.take(0)) is None:
                    return
                begun = number.load if isinstance(number, Task) else None
                self._state = begun or GameState(number, settings, worker.openings)
                continue
            if worker.opponent and state.game.side == state.opponents_side:
                worker.opponent.give(Task(state.number, state))
                self._state = None  # another game takes the row meanwhile
                continue
            self._full = not settings.fast_nodes or state.rng.random() < settings.full_share
            if state.choices == 1:
                state.play(state.game.useful_moves()[0], 0, ())
            elif move := self._mating_move(state):
                state.play(move, MAX_SCORE, [(move, 1)] * self._full)
            else:
                nodes = settings.nodes if self._full else settings.fast_nodes
                seed = state.rng.getrandbits(64)
                self.root.begin(state.game, worker.search_settings, nodes, self._full, seed)
                return

    def _mating_move(self, state: GameState) -> int:
        settings, game = self._worker.settings, state.game
        limit = min(state.mate_plies[game.side], settings.max_moves - game.move_number)
        if not settings.mate_nodes or limit < 1:
            return 0
        if short := game.short_mate(min(limit, _SHORT_MATE_PLIES)):  # df-pn may miss these
            state.mate_plies[game.side] = MATE_PLIES
            return short[0]
        self._solver.clear()  # or a game would depend on those that were solved before it
        verdict, move, plies = self._solver.solve(game, limit, settings.mate_nodes)
        # Each mate must be shorter than the last, or the checks could go round in a circle.
        state.mate_plies[game.side] = plies - 2 if verdict == "mate" else MATE_PLIES
        return move if verdict == "mate" else 0


_SlotGames = tuple[GameBatch, list[_Player]]


class NetworkWorker(ThreadWorker[Played]):
    def __init__(self, settings: SelfplaySettings, openings: Sequence[str]) -> None:
        self.settings, self.openings = settings, openings
        options, evaluator = settings.engine_options(), settings.load_network()
        self._evaluator = evaluator
        self.search_settings = search_settings(options, evaluator.hand_planes)
        puct = (settings.dirichlet_alpha, settings.noise_share, settings.early_stop)
        rule = (settings.root == "gumbel", settings.considered, *puct)
        try:
            searches = rows_of(evaluator, options, settings.nodes, *rule)
            self.opponent = Opponent(settings, self.give) if settings.opponent else None
        except UserError:
            evaluator.close()
            raise
        lanes = list(map(self._game_batches, searches))
        rows = evaluator.batch_size * sum(map(len, lanes))
        engines: Engines = (Identity.of(evaluator),)
        if self.opponent:
            rows, engines = rows + self.opponent.capacity, engines + self.opponent.engines
        super().__init__([partial(self._drive, lane) for lane in lanes], rows, engines)

    def exchange(self, numbers: Sequence[int], seconds: float) -> Turn[Played]:
        if self.opponent:  # this starts it, and raises what has stopped it
            self.opponent.exchange([], 0)
        return super().exchange(numbers, seconds)

    def counts(self) -> Totals:
        return summed([super().counts(), self.opponent.counts() if self.opponent else {}])

    def close(self) -> None:
        super().close()
        if self.opponent:
            self.opponent.close()
        self._evaluator.close()

    def _game_batches(
        self, lane: Sequence[tuple[Slot, list[RootSearch]]]
    ) -> list[tuple[Slot, _SlotGames]]:
        solver = dfpn.Solver(dfpn.MIN_BYTES + 64 * self.settings.mate_nodes)
        return [
            (slot, (GameBatch(slot, roots), [_Player(root, self, solver) for root in roots]))
            for slot, roots in lane
        ]

    def _drive(self, slots: list[tuple[Slot, _SlotGames]], counts: Totals) -> None:
        lane = Lane(self._evaluator, slots)
        last_answer = 0.0

        def gather(work: _SlotGames) -> int:
            games, players = work
            self._fill(games, players, counts)
            if games.count:
                counts["evaluations"] += games.count
                counts["rows"] += len(players)
            return games.count

        try:
            while not self.closed:
                began = time.perf_counter()
                if evaluated := lane.step(gather):
                    (games, _), submitted = evaluated
                    now = time.perf_counter()
                    # Two batches may overlap on the device, and that time counts once.
                    counts["busy_seconds"] += now - max(submitted, last_answer)
                    last_answer = now
                    games.apply()
                else:
                    time.sleep(_IDLE_SECONDS)
                counts["lane_seconds"] += time.perf_counter() - began
        finally:
            lane.drain()

    def _fill(self, games: GameBatch, players: list[_Player], counts: Totals) -> None:
        """Get a leaf from every game. One whose search is over moves, and starts its next."""
        may_be_idle = self.has_games_waiting
        while (over := games.gather()) or (may_be_idle and games.count < len(players)):
            for index in over:
                counts["playouts"] += players[index].root.search.playouts
                players[index].take_result()
                players[index].go_on()
            if not over:
                may_be_idle = False
                for player in players:
                    if player.idle:
                        player.go_on()
