"""The USI engines that answer the network's moves. Any of them takes any game's next move."""

from collections.abc import Callable

from dlshogi_py.generate.engine_teacher import EngineWorker
from dlshogi_py.generate.selfplay.game_state import GameState
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.jobs.tasks import Task, Totals
from dlshogi_py.usi_client.managed_engine import ManagedEngine

_HASH_SIZE = 16  # MB; it is cleared before each move, so that no game depends on another


class Opponent(EngineWorker[GameState]):
    """Each task's load is a game, which goes to `moved` once the engine has moved in it."""

    def __init__(self, settings: SelfplaySettings, moved: Callable[[Task], None]) -> None:
        self._targets, self._moved = settings.opponent_targets, moved
        super().__init__(settings.opposing_teacher(), settings.max_moves, _HASH_SIZE)

    def do(self, task: int, engine: ManagedEngine, counts: Totals) -> GameState:
        assert isinstance(task, Task)
        state: GameState = task.load
        _, target = self.ask(engine, state.board, ["resign"])
        if target:
            # Its scores are left out, since a file's scores must all be on one scale.
            state.play(target[0][0], 0, [(target[0][0], 1)] * self._targets)
        else:
            state.resign()
        return state

    def finish(self, number: int, result: GameState) -> None:
        self._moved(Task(number, result))
