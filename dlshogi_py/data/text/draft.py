"""A game's text, taken apart but not yet replayed, and its replay."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dlshogi_py.data.record import DRAW, Record, Variations, pack_ply, win_for
from dlshogi_py.data.text.endings import (
    LAST_MOVER,
    NOBODY,
    SIDE,
    SIDE_TO_MOVE,
    SIDES,
    UNFINISHED,
    Ending,
    kif_ending,
)
from dlshogi_py.data.text.lines import TooLarge
from dlshogi_py.data.text.moves import MARKS, ComposedGame, Notation, matching_moves
from dlshogi_py.data.text.unknown import normalized, shown
from dlshogi_py.rules.entering import DEFAULT_RULE, winning_points
from dlshogi_py.rules.game import MAX_PLIES, Game
from dlshogi_py.rules.notation import Setup
from dlshogi_py.util.errors import UserError

_ENDLESS = 5 * MAX_PLIES  # moves, after which the end of the game is no longer looked for
_MAX_OTHER_LINES = 10_000
_MAX_VISITS = 0xFFFF  # in hcpe3
NO_TARGET = "no target"  # a remark in what we write, after a move that is not to be learnt
# An arrow or a doubled sign after the number makes it a bound.
_SCORE = re.compile(r"(?:[*#]評価値=|\*対局\s.*?評価値\s)(-?[0-9]{1,9})\b(?! ?(?:[↑↓]|\+\+|--))")
_RATING = re.compile(f"{SIDE}レート")


class BadGame(UserError):
    def __init__(self, reason: str, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.reason = reason


@dataclass(slots=True)
class WrittenMove:
    line: int
    text: str
    notation: Notation
    seconds: float = 0
    score: int | None = None  # for Black
    is_target: bool = True
    expected_line: str = ""
    visits: Sequence[tuple[Notation, int]] = ()  # of the search that chose it


@dataclass
class Draft:
    line: int
    kind: str
    start: Callable[[], Setup]  # raises UserError
    last_target: int | None = None  # of the move that led to the start
    moves: list[WrittenMove] = field(default_factory=list)
    ending: Ending = UNFINISHED
    named_winner: tuple[int, int] | None = None  # a line and a side, which must fit the ending
    number_offset: int = 0
    names: list[str] = field(default_factory=lambda: ["", ""])
    handicap_titles: bool = False
    ratings: list[float] = field(default_factory=lambda: [0, 0])
    fields: list[tuple[str, str]] = field(default_factory=list)
    comments: dict[int, list[str]] = field(default_factory=dict)  # by the moves before them
    bookmarks: list[tuple[int, str]] = field(default_factory=list)
    variations: Variations = field(default_factory=Variations)
    fault: BadGame | None = None
    moves_before_fault: int = 0
    other_lines: int = 0

    def add(self, move: WrittenMove) -> None:
        self.moves.append(move)
        if len(self.moves) > MAX_PLIES:
            cause = f"the game has more than {MAX_PLIES:,} moves"
            self.spoil(self.line, cause, "too_large")
            if len(self.moves) > _ENDLESS:
                raise TooLarge(cause)

    def count_other_line(self) -> None:
        """Lines that are neither moves nor comments are slow to sort, and no game has many."""
        self.other_lines += 1
        if self.other_lines > _MAX_OTHER_LINES:
            raise TooLarge(f"a game has more than {_MAX_OTHER_LINES:,} lines that are not moves")

    def remark(self, text: str) -> None:
        self.comments.setdefault(len(self.moves), []).append(text)

    def kif_remark(self, text: str, *, ended: bool = False) -> None:
        """A comment of KIF or JKF, where GUIs keep the engine's score."""
        score = _SCORE.match(text)
        if score and self.moves and not ended:
            self.moves[-1].score = int(score[1])
        self.remark(text)

    def mark_no_target(self) -> None:
        if self.moves:
            self.moves[-1].is_target = False

    def kif_field(self, key: str, value: str) -> None:
        """A line of the header of KIF or JKF."""
        if key in SIDES:
            # Gekisashi has both players on one line.
            parts = [key, *re.split(rf"\s/\s?{SIDE}[:\uff1a]", value, maxsplit=1)]
            for title, name in zip(parts[::2], parts[1::2], strict=True):
                self.names[SIDES[title]] = name.strip()
            self.handicap_titles |= key in ("上手", "下手")
        elif (rated := _RATING.fullmatch(key)) and re.fullmatch("[0-9]{1,5}", normalized(value)):
            self.ratings[SIDES[rated[1]]] = int(value)
        else:
            self.fields.append((key, value))

    def apply_result_fields(self) -> None:
        """Shogi Wars' games name the winner in the header; their last line may be only 中断."""
        fields = dict(self.fields)
        if self.ending == UNFINISHED and self.moves:
            self.ending = kif_ending(fields.get("結末", "")) or UNFINISHED
        named = fields.get("勝者", "")
        sides = {name: side for side, name in enumerate(self.names) if self.names.count(name) == 1}
        if named and (winner := (sides | SIDES).get(named, MARKS.get(named[0]))) is not None:
            decisive = self.ending.winner != NOBODY
            self.ending = Ending(self.ending.name if decisive else "other", winner)
            self.named_winner = None

    def spoil(self, line: int, cause: str, reason: str = "malformed") -> None:
        if self.fault is None:
            self.fault, self.moves_before_fault = BadGame(reason, line, cause), len(self.moves)

    def replay(self, max_moves: int | None = None) -> Record:
        """With `max_moves`, only the opening is read, and what follows may be anything."""
        cut = max_moves is not None and len(self.moves) >= max_moves
        if self.fault and not (cut and self.moves_before_fault >= (max_moves or 0)):
            raise self.fault
        written = self.moves[:max_moves]
        try:
            start = self.start()
        except UserError as error:
            raise self._bad_start(error) from error
        try:
            game = Game(*start)
        except UserError as error:
            if self.ending.name != "checkmate" or not written or cut:
                raise self._bad_start(error) from error
            return self._composed_problem(start, error)
        plies, stop = self._play(game, written)
        if stop is None:
            ending, result = ("unfinished", DRAW) if cut else self._end(game)
        elif len(plies) == len(self.moves) - 1 and self.ending.name == "foul":
            ending, result = "foul", win_for(1 - game.side)
        else:
            raise stop
        return self._record(start, plies, result, ending)

    def _bad_start(self, error: UserError) -> BadGame:
        return BadGame("bad_position", self.line, f"bad start position: {error}")

    def _play(
        self, game: Game | ComposedGame, written: list[WrittenMove]
    ) -> tuple[list[bytes], BadGame | None]:
        """The moves before the first that cannot be played, and what is wrong with that one."""
        plies, last = list[bytes](), self.last_target
        for entry in written:
            moves = matching_moves(game, entry.notation, last)
            if len(moves) != 1:
                what = "fits several pieces" if moves else "is illegal"
                cause = f"move {len(plies) + 1}, {shown(entry.text)}, {what}"
                return plies, BadGame("illegal_move", entry.line, cause)
            move = moves[0]
            candidates = _candidates(game, entry) if entry.visits else [(move, 1)] * entry.is_target
            plies.append(pack_ply(move, (entry.score or 0) * (-1 if game.side else 1), candidates))
            game.push(move)
            last = move & 127
        return plies, None

    def _composed_problem(self, start: Setup, refusal: UserError) -> Record:
        try:
            plies, stop = self._play(game := ComposedGame(start), self.moves)
        except ValueError:
            raise self._bad_start(refusal) from None
        if stop:
            raise self._bad_start(refusal)
        return self._record(start, plies, win_for(1 - game.side), "checkmate")

    def _record(self, start: Setup, plies: list[bytes], result: int, ending: str) -> Record:
        comments = tuple(map(self._comment, range(len(plies) + 1)))
        seconds = tuple(move.seconds for move in self.moves[: len(plies)])
        expected = tuple(move.expected_line for move in self.moves[: len(plies)])
        return Record(
            start,
            b"".join(plies),
            len(plies),
            result,
            ending,
            self.kind,
            names=(self.names[0], self.names[1]),
            ratings=(self.ratings[0], self.ratings[1]),
            fields=tuple(self.fields),
            comments=comments if any(comments) else (),
            seconds=seconds if any(seconds) else (),
            handicap_titles=self.handicap_titles,
            variations=self.variations,
            expected_lines=expected if any(expected) else (),
            number_offset=self.number_offset,
            level_plies=frozenset(
                i for i, x in enumerate(self.moves[: len(plies)]) if x.score == 0
            ),
            bookmarks=tuple((min(ply, len(plies)), text) for ply, text in self.bookmarks),
        )

    def _comment(self, ply: int) -> str:
        """Less a line that holds just the move's score. In an engine's analysis that line stays."""
        lines = self.comments.get(ply, [])
        scores = [found for line in lines if (found := _SCORE.match(line))]
        is_bare = len(scores) == 1 and scores[0][0] == scores[0].string and "=" in scores[0][0]
        if is_bare and self.kind != "csa" and not any("エンジン=" in line for line in lines):
            lines = [line for line in lines if line != scores[0].string]
        return "\n".join(lines)

    def _end(self, game: Game) -> tuple[str, int]:
        """The rules outrank the record's word: servers have misjudged some games."""
        mover, other = win_for(game.side), win_for(1 - game.side)
        ending, winner = self.ending
        if verdict := game.fourfold():
            if verdict == "draw":
                return "repetition", DRAW
            return "perpetual_check", mover if verdict == "win" else other
        if game.history() and not game.legal_moves():
            return ("resignation" if ending == "resignation" else "checkmate"), other
        if ending == "false_declaration":
            points = winning_points(DEFAULT_RULE, game.setup())[game.side]
            return ("declaration", mover) if game.can_declare(points) else ("foul", other)
        results = {NOBODY: DRAW, SIDE_TO_MOVE: mover, LAST_MOVER: other}
        result = results.get(winner, win_for(winner))
        if self.named_winner and result != win_for(self.named_winner[1]):
            line, side = self.named_winner
            cause = f"{('Black', 'White')[side]} is named the winner, against the {ending} above"
            raise BadGame("malformed", line, f"{cause}; delete the line that is wrong")
        return ending, result


def has_score(comment: str) -> bool:
    return any(map(_SCORE.match, comment.splitlines()))


def _candidates(game: Game | ComposedGame, entry: WrittenMove) -> list[tuple[int, int]]:
    visits = {}
    for notation, count in entry.visits:
        if not (moves := matching_moves(game, notation, None)):
            cause = f"a candidate for {shown(entry.text)} is illegal"
            raise BadGame("illegal_move", entry.line, cause)
        visits[moves[0]] = count
    most = max(_MAX_VISITS, *visits.values())
    return [(move, count * _MAX_VISITS // most) for move, count in visits.items()]
