"""A worker in which USI engines play both sides of their games."""

from collections.abc import Sequence

from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.engine.scores import win_rate_of
from dlshogi_py.generate.engine_teacher import EngineWorker
from dlshogi_py.generate.selfplay.game_state import GameState, Played
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.jobs.tasks import Totals
from dlshogi_py.usi_client.managed_engine import ManagedEngine


class TeacherWorker(EngineWorker[Played]):
    def __init__(self, settings: SelfplaySettings, openings: Sequence[str]) -> None:
        self._settings, self._openings = settings, openings
        super().__init__(settings, settings.max_moves)

    def do(self, task: int, engine: ManagedEngine, counts: Totals) -> Played:
        state = GameState(task, self._settings, self._openings)
        while state.end is None:
            # A true declaration has ended the game already.
            reply, target = self.ask(engine, state.board, ["resign"])
            counts["playouts"] += reply.found.nodes
            if not target:
                state.resign()
            elif (score := reply.found.score) is None:
                state.play(target[0][0], 0, [(target[0][0], 1)])
            elif not state.resigns_at(win_rate_of(score, SCORE_SCALE)):
                state.play(target[0][0], score or 1, target)
        return state.played()
