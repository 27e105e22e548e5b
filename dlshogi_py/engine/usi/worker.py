"""Carries out commands in order, on one thread. The heavy modules load on first use."""

import dataclasses
import gc
import json
import time
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from dlshogi_py.engine.identity import REMARK, Identity
from dlshogi_py.engine.limits import GUI_DELAY_SECONDS, Control
from dlshogi_py.engine.options.folder_models import NONE
from dlshogi_py.engine.options.values import Options, find_option
from dlshogi_py.engine.usi.commands import Job, parse_setoption
from dlshogi_py.engine.usi.replies import Heartbeat, info_lines
from dlshogi_py.engine.usi.streams import log_path
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.util.errors import UserError, first_line, quoted
from dlshogi_py.util.notes import reporting

if TYPE_CHECKING:
    from dlshogi_py.engine.analysis import Analysis
    from dlshogi_py.engine.resources import LoadedEngine, Resources
    from dlshogi_py.engine.running_search import RunningSearch


_MAX_NOTES = 50
_LEAST_MATE_NODES = 1000  # so that an easy problem is solved even if loading took all its time


class Worker:
    def __init__(
        self,
        write: Callable[[str], None],
        defaults: Options,
        notes: Sequence[str],
        *,
        driven: bool = False,
    ) -> None:
        """`driven` is under a match or self-play of this project, and not under a GUI."""
        self._write, self._defaults, self._driven = write, defaults, driven
        self._options = defaults.copy()
        self._notes = notes  # about the defaults
        self._heartbeat = Heartbeat(self.say)
        self._resources: Resources | None = None
        self._announced: str | None = None
        # ShogiHome shows no `info` line before the first `go`, so that `go` says these again.
        self._unseen: list[str] = []
        self._announcement_seen: str | None = None
        self._new_notes: list[str] = []  # of the latest loading
        self._loaded: object = None
        self._board: Board | None = Board()  # None after a bad `position`

    def say(self, text: str) -> None:
        self._write(f"info string {text}")

    def guarded(self, work: Callable[[], object]) -> None:
        """Whatever goes wrong is one line, and the engine lives on."""
        try:
            with reporting(self._heartbeat.progress, self._note):
                work()
        except UserError as error:
            self.say(f"error: {error}")
        except Exception as error:
            traceback.print_exc()
            self.say(f"error: {type(error).__name__}: {first_line(error)}; see {log_path()}")

    def set_option(self, line: str) -> None:
        name, value = parse_setoption(line)
        option = find_option(name)
        if option.kind == "filename" and value.strip() in ("", "<empty>"):
            value = self._defaults.text(option.name)
        self._options.set(name, value, firm=self._driven)

    def set_position(self, line: str) -> None:
        self._board = None
        self._board = Board.from_usi(line)

    def get_ready(self) -> None:
        self._announced, self._new_notes = None, []
        for note in self._notes:
            self._note(note)
        if not self._options["OwnBook"] and self._options["Book_File"] != Options()["Book_File"]:
            self._note("Book_File is not used, since OwnBook is false")
        if self._options["DNN_Model"] and self._options["Folder_Model"] != NONE:
            self._note("DNN_Model is not used, since Folder_Model names a model")
        if self._resources is not None:
            self._resources.look_at_files_again()
        self.guarded(self._load_for_a_game)
        self._write("readyok")

    def close(self) -> None:
        if self._resources is not None:
            self._resources.close()

    def go(self, job: Job) -> None:
        """The one place that answers a `go`."""
        go = job.go
        turn = _Turn("bestmove resign" if go.mate_seconds is None else "checkmate timeout")
        self.guarded(lambda: self._think(job, turn))
        while go.control.held:
            job.answer_pings(self._write)
            go.control.wait(1)
        for line in turn.last_lines:  # a GUI attaches the last line that it saw to the move
            self._write(line)
        job.answer(self._write, turn.answer)

    def _note(self, text: str) -> None:
        self.say(text)
        if len(self._new_notes) < _MAX_NOTES:
            self._new_notes.append(text)

    def _load_for_a_game(self) -> None:
        earlier = self._loaded
        loaded = self._loaded_engine()
        if self._loaded is not earlier:  # the notes on a network that never played are void
            self._unseen, self._announcement_seen = [], None
        self._unseen += [note for note in self._new_notes if note not in self._unseen]
        if self._driven:
            identity = Identity.of(loaded.evaluator).with_ini(self._options, loaded.options)
            told = {"runs": self._announced, "notes": self._new_notes}
            self.say(REMARK + json.dumps(dataclasses.asdict(identity) | told))

    def _loaded_for_a_search(self) -> "LoadedEngine":
        """Says what runs and its notes, unless they have been said during a search before."""
        earlier, self._announced, self._new_notes = self._loaded, self._announcement_seen, []
        loaded = self._loaded_engine()
        for note in self._unseen if self._loaded is earlier else ():
            self.say(note)
        self._unseen, self._announcement_seen = [], self._announced
        return loaded

    def _gives_way(self) -> bool:
        """A match must stop instead, since its games would no longer be of one engine."""
        return not self._driven and bool(self._resources and self._resources.give_up_a_lost_gpu())

    def _loaded_engine(self) -> "LoadedEngine":
        with self._heartbeat.beating():
            if self._resources is None:
                from dlshogi_py.engine import player  # noqa: F401 (not on the first move's clock)
                from dlshogi_py.engine.resources import Resources

                self._resources = Resources()
            self._gives_way()
            loaded = self._resources.loaded(self._options)
        evaluator = loaded.evaluator
        if evaluator.info is not self._loaded:
            self._loaded = evaluator.info
            gc.unfreeze()
            gc.collect()
            gc.freeze()  # a full collection of the runtimes' objects would stall a search
        running = f"{evaluator.info}, {len(evaluator.lanes)} x batch {evaluator.batch_size}"
        if running != self._announced:
            self._announced = running
            self.say(running)
        return loaded

    def _think(self, job: Job, turn: "_Turn") -> None:
        if job.go.fault is not None:
            raise UserError(job.go.fault)
        if self._board is None:
            raise UserError("not searching: the last position command was bad")
        if job.go.ignored:
            until = "; with no other limit, the search goes on until stop" if job.endless else ""
            self.say(f"go: ignoring {quoted(' '.join(job.go.ignored))}{until}")
        loaded = self._loaded_for_a_search()
        if job.go.mate_seconds is None:
            try:
                self._play(loaded, self._board, job, turn)
            except UserError as error:
                if not self._gives_way():
                    raise
                self.say(f"the GPU's fault was: {error}")
                self._play(self._loaded_for_a_search(), self._board, job, turn)
        else:
            turn.answer = f"checkmate {self._solve(loaded, self._board, job, job.go.mate_seconds)}"

    def _play(self, loaded: "LoadedEngine", board: Board, job: Job, turn: "_Turn") -> None:
        from dlshogi_py.engine.player import decide

        control = job.go.control
        # A match has its grace, and the CSA client its own margin.
        control.delay = 0 if self._driven else GUI_DELAY_SECONDS
        if control.pondering and loaded.options["Stochastic_Ponder"] and board.moves:
            answer = self._ponder_on_all_replies(loaded, board, job)
            if control.stopped and answer is not None:
                # Searching `board` now would drop the other replies from the tree.
                turn.answer = f"bestmove {answer}"
                return
            loaded = self._loaded_engine()
        decision = decide(loaded, board, control, self._watcher(loaded.options, job))
        if decision.note is not None:
            self.say(decision.note)
        turn.last_lines = _lines(decision.analysis, loaded.options)
        for line in turn.last_lines if control.held else []:
            self._write(line)
        turn.answer = f"bestmove {decision.move}"
        if decision.ponder is not None:
            turn.answer += f" ponder {decision.ponder}"

    def _watcher(self, options: Options, job: Job) -> Callable[["RunningSearch"], None]:
        """For a search to call often. It answers `isready`, and shows lines when they are due."""
        interval = options.number("PV_Interval") / 1000
        due = min(interval, 0.1)

        def watch(running: "RunningSearch") -> None:
            nonlocal due
            job.answer_pings(self._write)
            if interval and running.seconds >= due:
                due = running.seconds + interval
                for line in _lines(running.analysis(options.number("MultiPV")), options):
                    self._write(line)

        return watch

    def _ponder_on_all_replies(self, loaded: "LoadedEngine", board: Board, job: Job) -> str | None:
        """Search the position before the expected move, until `ponderhit` or `stop`.

        ShogiHome reads the lines from there too, when it sees Stochastic_Ponder. Returns the
        tree's answer to the expected move, if it has one.
        """
        from dlshogi_py.engine.levels import level_of
        from dlshogi_py.engine.player import decide, node_limit
        from dlshogi_py.engine.search.report import best_line
        from dlshogi_py.rules.notation import format_move, parse_move

        before, control, options = board.copy(), job.go.control, loaded.options
        expected, level, show = before.pop(), level_of(options), self._watcher(options, job)
        # The next move inherits this tree, so a limit that weakens play must hold here too.
        replies = Control(nodes=level.playouts if level else node_limit(options), infinite=True)

        def watch(running: "RunningSearch") -> None:
            show(running)
            if control.stopped or not control.pondering:
                replies.stop()

        analysis = decide(loaded, before, replies, watch).analysis
        for line in _lines(analysis, options) if control.held else []:
            self._write(line)
        while control.pondering and not control.stopped:
            job.answer_pings(self._write)
            control.wait(1)
        answers = best_line(loaded.search, parse_move(expected))[1:] if analysis else []
        return format_move(answers[0]) if answers else None

    def _solve(self, loaded: "LoadedEngine", board: Board, job: Job, seconds: float) -> str:
        from dlshogi_py.engine.mate_problems import is_composed, solve_problem
        from dlshogi_py.rules.notation import format_move

        control, game = job.go.control, game_of(board)

        def go_on(nodes: int) -> bool:
            job.answer_pings(self._write)
            ended = control.stopped or time.monotonic() - control.started >= seconds
            return nodes < _LEAST_MATE_NODES or not ended

        solution = solve_problem(loaded.solver, game, go_on, composed=is_composed(game.setup()))
        if solution.line and not solution.shortest:
            self.say("this mate is not proved shortest")
        return " ".join(map(format_move, solution.line)) or solution.result


def _lines(analysis: "Analysis | None", options: Options) -> list[str]:
    scale, numbered = options.number("Eval_Coef"), options.number("MultiPV") > 1
    return [] if analysis is None else list(info_lines(analysis, scale, numbered))


class _Turn:
    """What to say when a search is over; it starts as the answer for one that fails."""

    def __init__(self, answer: str) -> None:
        self.answer = answer
        self.last_lines: list[str] = []
