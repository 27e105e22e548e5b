"""A game's text, taken apart but not yet replayed, and its replay.

rsshogi reads the diagrams and the moves. It passes over what it does not know, so each format's
module sorts the lines itself, and hands on only those.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import rsshogi.record

from dlshogi_py.data.record import DRAW, Record, pack_ply, win_for
from dlshogi_py.errors import UserError, first_line, quoted
from dlshogi_py.rules.entering import DEFAULT_RULE, winning_points
from dlshogi_py.rules.game import MAX_PLIES, Game
from dlshogi_py.rules.notation import START_SFEN, parse_move, parse_sfen

if TYPE_CHECKING:
    from dlshogi_py.rules.game import Setup

# A winner as records give it. Black and White are 0 and 1.
NOBODY, SIDE_TO_MOVE, LAST_MOVER = 2, 3, 4


class BadGame(UserError):
    def __init__(self, reason: str, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.reason = reason


@dataclass
class WrittenMove:
    line: int
    text: str
    score: int = 0  # for Black
    seconds: float = 0
    comments: list[str] = field(default_factory=list)
    piece: int = 0  # the type that the text names, where rsshogi does not check it


# From a header and moves to a start position and moves in USI. Raises ValueError.
Parse = Callable[[list[str], list[str]], tuple[str, list[str]]]


def parse_with(reader: Callable[[str], rsshogi.record.Record]) -> Parse:
    def parse(header: list[str], moves: list[str]) -> tuple[str, list[str]]:
        record = reader("\n".join([*header, *moves, ""]))
        handicap = record.metadata.attributes.get("手合割", "平手")
        if handicap != "平手" and record.init_position_sfen == START_SFEN:
            raise ValueError(f"the handicap {quoted(handicap)} is unknown, and has no diagram")
        return record.init_position_sfen, [entry.move.to_usi() for entry in record.moves]

    return parse


@dataclass
class Draft:
    line: int
    kind: str
    parse: Parse
    header: list[str] = field(default_factory=list)
    moves: list[WrittenMove] = field(default_factory=list)
    ending: str = "unfinished"
    winner: int = NOBODY
    names: list[str] = field(default_factory=lambda: ["", ""])
    ratings: list[float] = field(default_factory=lambda: [0, 0])
    fields: list[tuple[str, str]] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # before the first move
    fault: BadGame | None = None
    moves_before_fault: int = 0

    def remark(self, text: str) -> None:
        (self.moves[-1] if self.moves else self).comments.append(text)

    def spoil(self, line: int, cause: str) -> None:
        if self.fault is None:
            self.fault, self.moves_before_fault = BadGame("malformed", line, cause), len(self.moves)

    def replay(self, max_moves: int | None = None) -> Record:
        """With `max_moves`, only the opening is read, and what follows may be anything."""
        cut = max_moves is not None and len(self.moves) >= max_moves
        if self.fault and not (cut and self.moves_before_fault >= (max_moves or 0)):
            raise self.fault
        written = self.moves[:max_moves]
        if len(written) > MAX_PLIES:
            raise BadGame("too_large", self.line, f"the game has more than {MAX_PLIES:,} moves")
        start, moves = self._readable(written)
        try:
            game = Game(*start)
        except UserError as error:
            if self.ending == "checkmate" and 0 < len(moves) == len(self.moves) and not cut:
                return self._puzzle(start, moves)
            raise BadGame("bad_position", self.line, f"bad start position: {error}") from error
        plies = list[bytes]()
        for move, text in zip(map(parse_move, moves), written, strict=False):
            if not game.is_legal(move) or not _is_named(game, move, text.piece):
                break
            plies.append(pack_ply(move, -text.score if game.side else text.score, [(move, 1)]))
            game.push(move)
        if len(plies) == len(written):
            ending, result = ("unfinished", DRAW) if cut else self._end(game)
        elif len(plies) == len(self.moves) - 1 and self.ending == "foul":
            ending, result = "foul", win_for(1 - game.side)
        else:
            bad = written[len(plies)]
            cause = f"move {len(plies) + 1}, {quoted(bad.text)}, is illegal"
            raise BadGame("illegal_move", bad.line, cause)
        return self._record(start, plies, result, ending)

    def _puzzle(self, start: "Setup", moves: list[str]) -> Record:
        """Some composed problems start where no game could be. rsshogi has replayed them."""
        plies = [pack_ply(parse_move(move), 0, []) for move in moves]
        return self._record(start, plies, win_for((start[2] + len(moves) + 1) % 2), "checkmate")

    def _record(self, start: "Setup", plies: list[bytes], result: int, ending: str) -> Record:
        names, ratings = (self.names[0], self.names[1]), (self.ratings[0], self.ratings[1])
        moves = self.moves[: len(plies)]
        comments = ("\n".join(self.comments), *("\n".join(move.comments) for move in moves))
        seconds = tuple(move.seconds for move in moves)
        extras = (
            tuple(self.fields),
            comments if any(comments) else (),
            seconds if any(seconds) else (),
        )
        return Record(
            start, b"".join(plies), len(plies), result, ending, self.kind, names, ratings, *extras
        )

    def _readable(self, written: list[WrittenMove]) -> tuple["Setup", list[str]]:
        """The start position, and the moves before the first that cannot be read."""
        texts = [move.text for move in written]

        def fails(count: int) -> bool:
            try:
                return len(self.parse(self.header, texts[:count])[1]) != count
            except ValueError:
                return True

        try:
            try:
                sfen, moves = self.parse(self.header, texts)
            except ValueError:
                moves = []
            if not moves or len(moves) != len(texts):
                count = bisect_left(range(1, len(texts) + 1), True, key=fails)
                sfen, moves = self.parse(self.header, texts[:count])
            return parse_sfen(sfen), moves
        except ValueError as error:
            cause = f"bad start position: {first_line(error)}"
            raise BadGame("bad_position", self.line, cause) from error

    def _end(self, game: Game) -> tuple[str, int]:
        """The rules outrank the record's word: servers have misjudged some games."""
        mover, other = win_for(game.side), win_for(1 - game.side)
        if verdict := game.fourfold():
            if verdict == "draw":
                return "repetition", DRAW
            return "perpetual_check", mover if verdict == "win" else other
        if game.history() and not game.legal_moves():
            return ("resignation" if self.ending == "resignation" else "checkmate"), other
        if self.ending == "false_declaration":
            points = winning_points(DEFAULT_RULE, game.setup())[game.side]
            return ("declaration", mover) if game.can_declare(points) else ("foul", other)
        results = {NOBODY: DRAW, SIDE_TO_MOVE: mover, LAST_MOVER: other}
        return self.ending, results.get(self.winner, win_for(self.winner))


def _is_named(game: Game, move: int, piece: int) -> bool:
    origin = move >> 7 & 127
    return not piece or origin > 80 or game.setup()[0][origin] & 15 == piece
