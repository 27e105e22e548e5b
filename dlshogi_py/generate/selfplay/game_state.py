"""One game from its opening to its record, whoever chooses the moves."""

import hashlib
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dlshogi_py.data.record import DRAW, Record, pack_ply, win_for
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.rules.board import COLORS, Board, game_of

MATE_PLIES = 33
_RANDOM_MOVES = 8


class Facts(NamedTuple):
    """What the summary needs to know of a game."""

    size: int  # of its record, in bytes
    result: int
    ending: str
    moves: int
    positions: int  # that have a policy target
    fingerprint: str
    # None unless the game went on after a side would have resigned; then whether that side lost.
    resignation_was_right: bool | None
    opponent: int = 0  # as in hcpe3: 1 if an opponent had Black, and 2 if it had White


@dataclass(frozen=True)
class Played:
    hcpe3: bytes
    facts: Facts


class GameState:
    """Every random choice in a game follows from the run's seed and the game's number."""

    def __init__(self, number: int, settings: SelfplaySettings, openings: Sequence[str]) -> None:
        self.number, self._settings = number, settings
        self.rng = random.Random(settings.seed << 64 | number)
        # Against an opponent, each opening is played with both colours.
        self.opponents_side = 1 - number % 2 if settings.opponent else None
        opening = number // 2 if settings.opponent else number
        self.board = Board.from_usi(openings[opening % len(openings)]) if openings else Board()
        self.game = game_of(self.board)
        self.end: tuple[str, int] | None = None
        self.choices = 0  # moves that a search would consider here
        self.mate_plies = [MATE_PLIES] * 2  # the longest mate that each side may still play
        self._positions = 0
        self._would_resign: int | None = None
        self._plays_out = self.rng.random() < settings.play_out_share
        most = settings.random_moves
        most = _RANDOM_MOVES * (not openings) if most < 0 else most
        rng = random.Random(f"{settings.seed} {opening}") if settings.opponent else self.rng
        for _ in range(rng.randint((most + 1) // 2, most)):
            moves = sorted(self.game.useful_moves())
            self.game.push(rng.choice(self.game.without_fouls(moves) or moves))
            if self.board.outcome(max_moves=settings.max_moves):
                self.game.pop()
        self._plies = [pack_ply(move, 0, ()) for move in self.game.history()]
        self._opening = len(self._plies)
        self._judge()

    @property
    def moves_played(self) -> int:
        """Not counting the opening's."""
        return len(self._plies) - self._opening

    def play(self, move: int, score: int, target: Sequence[tuple[int, int]]) -> None:
        self.game.push(move)
        self._plies.append(pack_ply(move, score, target))
        self._positions += bool(target)
        self._judge()

    def resigns_at(self, win_rate: float) -> bool:
        """Ends the game if the side to move gives up, unless this game is played to its end."""
        if win_rate < self._settings.resign:
            if not self._plays_out:
                self.resign()
            elif self._would_resign is None:
                self._would_resign = self.game.side
        return self.end is not None

    def resign(self) -> None:
        self.end = "resignation", win_for(1 - self.game.side)

    def _judge(self) -> None:
        game = self.game
        self.choices = game.useful_move_count()
        # A quick test rules out an ending in most positions, at a tenth of the full cost.
        in_time = game.move_number <= self._settings.max_moves
        if self.choices and in_time and not game.fourfold() and not game.can_declare(0):
            return
        if outcome := self.board.outcome(max_moves=self._settings.max_moves):
            ending = "checkmate" if outcome.reason == "no_legal_move" else outcome.reason
            self.end = ending, win_for(COLORS.index(outcome.winner)) if outcome.winner else DRAW
        elif self.board.declaration() == "win":
            self.end = "declaration", win_for(self.game.side)

    def played(self) -> Played:
        assert self.end is not None
        (ending, result), start, moves = self.end, self.game.start(), self.game.history()
        opponent = 0 if self.opponents_side is None else 1 + self.opponents_side
        plies = b"".join(self._plies)
        hcpe3 = Record(start, plies, len(moves), result, ending, opponent=opponent).hcpe3()
        digest = hashlib.blake2b(hcpe3[:32] + struct.pack(f"<{len(moves)}H", *moves), digest_size=8)
        right = None if self._would_resign is None else result == win_for(1 - self._would_resign)
        facts = Facts(
            len(hcpe3),
            result,
            ending,
            len(moves),
            self._positions,
            digest.hexdigest(),
            right,
            opponent,
        )
        return Played(hcpe3, facts)
