"""The rules and the clocks of one game. It starts no process and reads no time."""

from dataclasses import dataclass, field

from dlshogi_py.rules.board import COLORS, Board
from dlshogi_py.rules.entering import DEFAULT_RULE
from dlshogi_py.usi_client.spec import Limit
from dlshogi_py.util.errors import UserError

# Losses that are the engine's fault and not the position's.
FAULTS = ("illegal_move", "false_declaration", "time", "hang", "crash", "flood")
_AGREEING_PLIES = 6


@dataclass(frozen=True)
class GameRules:
    max_moves: int = 320  # the move number, so the opening counts
    entering_king_rule: str = DEFAULT_RULE
    grace: float = 0.1  # seconds past the clock that are put down to pipes and scheduling
    adjudication: int = 0  # a score that ends the game when both sides agree on it; 0 is off


@dataclass(frozen=True)
class Result:
    winner: int | None  # 0 is Black
    reason: str


@dataclass(frozen=True)
class Ply:
    seconds: float
    score: int | None  # for Black
    nodes: int


@dataclass
class Referee:
    board: Board
    limits: tuple[Limit, Limit]  # Black's and White's
    rules: GameRules = GameRules()
    plies: list[Ply] = field(default_factory=list)  # those after the opening
    result: Result | None = None
    log: str = ""  # what the engines were told and said, if the match keeps that

    def __post_init__(self) -> None:
        self.clocks = [limit.time for limit in self.limits]
        self._judge()

    @property
    def side(self) -> int:
        return COLORS.index(self.board.turn)

    def allowance(self) -> float | None:
        """The seconds that this move may take, its increment included; None under a node limit."""
        limit = self.limits[self.side]
        total = self.clocks[self.side] + limit.increment + limit.byoyomi + self.rules.grace
        return None if limit.nodes else total

    def go_arguments(self, side: int) -> str:
        limit = self.limits[side]
        if limit.nodes:
            return f"nodes {limit.nodes}"
        black, white = (round(1000 * seconds) for seconds in self.clocks)
        clocks = f"btime {black} wtime {white}"
        if not limit.increment:
            return f"{clocks} byoyomi {round(1000 * limit.byoyomi)}"
        binc, winc = (round(1000 * each.increment) for each in self.limits)
        return f"{clocks} binc {binc} winc {winc}"

    def forfeit(self, side: int, reason: str) -> None:
        self.result = self.result or Result(1 - side, reason)

    def play(self, move: str, seconds: float = 0, score: int | None = None, nodes: int = 0) -> None:
        """`move` may be "resign" or "win". `score` is the mover's."""
        side, allowance = self.side, self.allowance()
        if allowance is not None and seconds > allowance:
            self.forfeit(side, "time")
        elif move == "resign":
            self.forfeit(side, "resignation")
        elif move == "win":
            claim = self.board.declaration(self.rules.entering_king_rule)
            if claim is None:
                self.forfeit(side, "false_declaration")
            else:
                self.result = Result(side if claim == "win" else None, "declaration")
        else:
            try:
                self.board.push(move)
            except UserError:
                self.forfeit(side, "illegal_move")
                return
            self.clocks[side] = max(self.clocks[side] + self.limits[side].increment - seconds, 0)
            self.plies.append(Ply(seconds, score and (-score if side else score), nodes))
            self._judge()

    def _judge(self) -> None:
        rules = self.rules
        outcome = self.board.outcome(max_moves=rules.max_moves, rule=rules.entering_king_rule)
        scores = [ply.score or 0 for ply in self.plies[-_AGREEING_PLIES:]]
        agreed = max(min(scores, default=0), -max(scores, default=0))
        if outcome is not None:
            winner = None if outcome.winner is None else COLORS.index(outcome.winner)
            self.result = Result(winner, outcome.reason)
        elif len(scores) == _AGREEING_PLIES and 0 < rules.adjudication <= agreed:
            self.result = Result(int(scores[0] < 0), "adjudication")
