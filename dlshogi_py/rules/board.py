"""The public board: SFEN and USI text over the compiled rules."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dlshogi_py.rules.diagram import svg_diagram, text_diagram
from dlshogi_py.rules.entering import DEFAULT_RULE, winning_points
from dlshogi_py.rules.game import Game, hcp_setup
from dlshogi_py.rules.notation import START_SFEN, format_move, format_sfen, parse_move, parse_sfen
from dlshogi_py.util.errors import UserError, check_type, quoted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Color = Literal["black", "white"]
Reason = Literal["checkmate", "no_legal_move", "repetition", "perpetual_check", "try", "move_limit"]
COLORS: tuple[Color, Color] = ("black", "white")


@dataclass(frozen=True)
class Outcome:
    """How a game ended. `winner` is None for a draw."""

    winner: Color | None
    reason: Reason


class Board:
    """A shogi position and the moves that led to it. Moves are USI strings."""

    def __init__(self, sfen: str = START_SFEN) -> None:
        check_type("an SFEN", sfen, str, "text")
        if sfen.split()[:1] in (["startpos"], ["sfen"], ["position"]):
            raise UserError(f"bad SFEN {quoted(sfen)}: Board.from_usi reads that form")
        try:
            self._game = Game(*parse_sfen(sfen))
        except UserError as error:
            raise UserError(f"bad SFEN {quoted(sfen)}: {error}") from None

    @classmethod
    def from_usi(cls, text: str) -> "Board":
        """Read `[position] startpos|[sfen] SFEN [moves ...]`."""
        check_type("a position", text, str, "text")
        words = text.split()
        if words[:1] == ["position"]:
            del words[0]
        split = words.index("moves") if "moves" in words else len(words)
        start, moves = words[:split], words[split + 1 :]
        if start == ["startpos"]:
            board = cls()
        elif start[:1] == ["startpos"]:
            raise UserError(f"expected 'moves' after 'startpos', not {quoted(start[1])}")
        else:
            board = cls(" ".join(start[1:] if start[:1] == ["sfen"] else start))
        for index, move in enumerate(moves, 1):
            try:
                board.push(move)
            except UserError as error:
                raise UserError(f"move {index} of the list: {error}") from None
        return board

    @classmethod
    def from_hcp(cls, hcp: bytes) -> "Board":
        """Read dlshogi's 32-byte position."""
        try:
            raw = memoryview(hcp).tobytes()
        except TypeError:
            raise UserError(f"an hcp must be bytes, not {type(hcp).__name__}") from None
        return cls(format_sfen(hcp_setup(raw)))

    def sfen(self) -> str:
        return format_sfen(self._game.setup())

    def usi(self) -> str:
        """The USI `position` command for the whole game."""
        start = format_sfen(self._game.start())
        words = ["position", "startpos" if start == START_SFEN else f"sfen {start}"]
        moves = self.moves
        return " ".join([*words, "moves", *moves] if moves else words)

    def hcp(self) -> bytes:
        return self._game.hcp()

    def copy(self) -> "Board":
        twin = object.__new__(type(self))
        twin._game = self._game.copy()
        return twin

    @property
    def turn(self) -> Color:
        return COLORS[self._game.side]

    @property
    def move_number(self) -> int:
        return self._game.move_number

    @property
    def moves(self) -> list[str]:
        """The moves pushed so far."""
        return [format_move(move) for move in self._game.history()]

    def in_check(self) -> bool:
        return self._game.in_check()

    def legal_moves(self) -> list[str]:
        return [format_move(move) for move in self._game.legal_moves()]

    def push(self, usi: str) -> None:
        self._game.push(self._legal(usi))

    def pop(self) -> str:
        """Take back the last move and return it."""
        return format_move(self._game.pop())

    def outcome(self, *, max_moves: int = 0, rule: str = DEFAULT_RULE) -> Outcome | None:
        """How the game has ended here, if it has. Declaring is a choice: see `declaration`.

        With `max_moves`, the game is drawn once that move has been played, even if it mates.
        """
        game = self._game
        mover, other = COLORS[game.side], COLORS[1 - game.side]
        winning_points(rule, game.setup())  # refuses an unknown rule
        if 0 < max_moves < game.move_number:
            return Outcome(None, "move_limit")
        if rule == "TryRule" and game.completed_try():
            return Outcome(other, "try")
        if not game.legal_moves():
            return Outcome(other, "checkmate" if game.in_check() else "no_legal_move")
        verdict = game.fourfold()
        if verdict is None:
            return None
        if verdict == "draw":
            return Outcome(None, "repetition")
        return Outcome(mover if verdict == "win" else other, "perpetual_check")

    def declaration(self, rule: str = DEFAULT_RULE) -> Literal["win", "draw"] | None:
        """What the side to move would get by declaring; None if the declaration would be false."""
        points = winning_points(rule, self._game.setup())[self._game.side]
        if self._game.can_declare(points):
            return "win"
        # The 24-point rule wins from 31 points and draws from 24.
        if rule.startswith("CSARule24") and self._game.can_declare(points - 7):
            return "draw"
        return None

    def features(
        self, *, nyugyoku: bool = False, aobazero: bool = False
    ) -> "tuple[NDArray[np.float32], NDArray[np.float32]]":
        """dlshogi's input1 [62, 9, 9] and input2 [57, 9, 9], or its variant of 119 or 86 planes."""
        import numpy as np

        from dlshogi_py.rules import planes

        if nyugyoku and aobazero:
            raise UserError("no input has both the nyugyoku planes and AobaZero's")
        count = planes.NYUGYOKU_HAND_PLANES if nyugyoku else planes.HAND_PLANES
        count = planes.AOBAZERO_HAND_PLANES if aobazero else count
        packed = np.frombuffer(self._game.packed_features(count), np.uint8)[None]
        input1, input2 = planes.unpack_planes(packed, count)
        return input1[0], input2[0]

    def move_label(self, usi: str) -> int:
        """The index of a legal move in the network's 2187 policy outputs."""
        return self._game.label(self._legal(usi))

    def svg(self) -> str:
        """A picture of the position, with the last move marked."""
        return svg_diagram(self.sfen(), self.moves[-1] if self.moves else None)

    _repr_svg_ = svg  # what a notebook looks for

    def _legal(self, usi: str) -> int:
        check_type("a move", usi, str, "USI text")
        move = parse_move(usi)
        if not self._game.is_legal(move):
            raise UserError(f"{usi} is illegal in {self.sfen()}")
        return move

    def __eq__(self, other: object) -> bool:
        """The same start and the same moves. For the position alone, compare `sfen()`."""
        return self._identity() == other._identity() if isinstance(other, Board) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self._game.start(), *self._game.history()

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_usi, (self.usi(),)

    def __repr__(self) -> str:
        return f"Board({self.sfen()!r})"

    def __str__(self) -> str:
        return text_diagram(self._game.setup())


def game_of(board: Board) -> Game:
    """The compiled game inside a board, for the other packages of this project."""
    return board._game
