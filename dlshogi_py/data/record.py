"""A game, whatever format it came from."""

import dataclasses
import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from dlshogi_py.data.transcode import MAX_MOVES_A_GAME, chosen_moves, moves_and_scores
from dlshogi_py.rules.game import Game, hcp_setup
from dlshogi_py.rules.notation import START_SFEN, Setup, format_sfen, parse_sfen

DRAW, BLACK_WON, WHITE_WON = 0, 1, 2
MAX_SCORE = 30_000
ENDINGS = (
    "resignation",
    "checkmate",
    "declaration",
    "repetition",
    "perpetual_check",
    "impasse",
    "move_limit",
    "time",
    "foul",
    "other",
    "unfinished",
)
UNKNOWN_RESULT = 0x20
RESULT_FLAGS = {
    "repetition": 0x04,
    "declaration": 0x08,
    "move_limit": 0x10,
    "unfinished": UNKNOWN_RESULT,
}
FIRST_HCP = Game(*parse_sfen(START_SFEN)).hcp()  # of an even game
_HEADER = struct.Struct("<32sHBB")


def win_for(side: int) -> int:
    return 1 + side


@cache
def ending_of(result: int) -> str:
    """From a result byte. In a game that was won, our mark of no result is another program's."""
    ending = next((name for name, flag in RESULT_FLAGS.items() if result & flag), "other")
    return "other" if result & 3 and ending == "unfinished" else ending


def pack_ply(move: int, score: int, candidates: Sequence[tuple[int, int]]) -> bytes:
    """One move as hcpe3 has it. `score` is the mover's; `candidates` are moves with visits."""
    numbers = [number for candidate in candidates for number in candidate]
    score = max(-MAX_SCORE, min(MAX_SCORE, score))
    return struct.pack(f"<HhH{len(numbers)}H", move, score, len(candidates), *numbers)


@dataclass(frozen=True)
class Variations:
    """Lines of play beside the main one. They are not replayed, and only KIF's are kept."""

    count: int = 0
    # Each is its lines, as the ply counted from 1 (0 for a comment) and the text after the number.
    # The first line has only the ply at which the variation starts.
    kif: tuple[tuple[tuple[int, str], ...], ...] = ()


@dataclass(frozen=True)
class Record:
    """Every move is legal."""

    start: Setup  # its move number is 0 if the format has none
    plies: bytes  # from `pack_ply`, end to end; a score of 0 stands for none
    length: int
    result: int  # a draw if unfinished
    ending: str
    kind: str = ""  # the format that it was read from
    names: tuple[str, str] = ("", "")
    ratings: tuple[float, float] = (0, 0)  # 0 if unknown
    fields: tuple[tuple[str, str], ...] = ()  # such as the event, under KIF's names
    comments: tuple[str, ...] = ()  # none, or one for the start and one for each move
    seconds: tuple[float, ...] = ()  # none, or one for each move
    opponent: int = 0  # hcpe3's field
    flags: int | None = None  # the result byte's upper bits, if they were read and not derived
    handicap_titles: bool = False  # the players are 下手 and 上手, not 先手 and 後手
    variations: Variations = Variations()
    expected_lines: tuple[str, ...] = ()  # none, or for each move the text after its score in CSA
    number_offset: int = 0  # the number that a KIF gave its first move, less one
    level_plies: frozenset[int] = frozenset()  # those whose score of 0 is a score
    bookmarks: tuple[tuple[int, str], ...] = ()  # a KIF's, each after so many moves
    lone_score: int | None = None  # of a training file's position that has no move

    @classmethod
    def from_hcpe3(cls, game: bytes, kind: str = "hcpe3", first_number: int = 0) -> "Record":
        hcp, length, result, opponent = _HEADER.unpack_from(game)
        ending = ending_of(result)
        start, plies = (*hcp_setup(hcp)[:3], first_number), game[_HEADER.size :]
        record = cls(
            start, plies, length, result & 3, ending, kind, opponent=opponent, flags=result & ~3
        )
        if plies.startswith(b"\0\0"):
            return dataclasses.replace(record, plies=b"", length=0, lone_score=record.scores[0])
        return record

    @property
    def sfen(self) -> str:
        return format_sfen((*self.start[:3], max(1, self.start[3])))

    @property
    def first_number(self) -> int:
        """Of its first move: as its start or a KIF's numbering says, or else 1."""
        return max(self.start[3], self.number_offset + 1)

    @property
    def moves(self) -> list[int]:
        return moves_and_scores(self.plies)[0]

    @property
    def scores(self) -> list[int]:
        return moves_and_scores(self.plies)[1]

    @property
    def candidates(self) -> list[list[tuple[int, int]]]:
        """For each ply, moves with their visits."""
        found, at = [], 0
        for _ in range(self.length):
            end = at + 6 + 4 * struct.unpack_from("<H", self.plies, at + 4)[0]
            found.append(list(struct.iter_unpack("<HH", self.plies[at + 6 : end])))
            at = end
        return found

    @property
    def known_scores(self) -> list[int | None]:
        return [x if x or ply in self.level_plies else None for ply, x in enumerate(self.scores)]

    @property
    def black_scores(self) -> list[int | None]:
        known = enumerate(self.known_scores)
        return [x and (-x if (self.start[2] + ply) % 2 else x) for ply, x in known]

    @property
    def targets(self) -> list[bool]:
        """For each move, whether a network should learn to play it."""
        return chosen_moves(self.plies)

    def key(self, seed: int = 0) -> bytes:
        """Of its start and its moves."""
        board, hands, side, _ = self.start
        numbers = struct.pack(f"<IB{self.length}H", seed, side, *self.moves)
        return hashlib.blake2b(board + hands + numbers, digest_size=16).digest()

    def repeats(self, seen: set[bytes]) -> bool:
        """It is added to `seen`. A game with a result is no repeat of a copy that has none."""
        key = self.key()
        own = key + b"?" * (self.ending == "unfinished")
        repeated = key in seen or own in seen
        seen.add(own)
        return repeated

    def with_level_scores_as_1(self) -> "Record":
        """For training files, in which a score of 0 is none."""
        if not self.level_plies:
            return self
        scores = [0 if x is None else x or 1 for x in self.known_scores]
        plies = b"".join(map(pack_ply, self.moves, scores, self.candidates))
        return dataclasses.replace(self, plies=plies, level_plies=frozenset())

    @property
    def last_side(self) -> int:
        """The side to move when the game is over."""
        return (self.start[2] + self.length) % 2

    def hcpe3(self, *, flagged: bool = True) -> bytes:
        """Raises UserError if the start is that of a puzzle, such as one that lacks a king."""
        if self.lone_score is not None:  # see transcode.Chain
            ply = struct.pack("<HhH", 0, self.lone_score, 0)
            return self._header(Game(*self.start), 1, flagged) + ply
        return self._header(Game(*self.start), self.length, flagged) + self.plies

    def hcpe3_parts(self) -> list[bytes]:
        """The same, as several games if it is too long for dlshogi."""
        if self.length <= MAX_MOVES_A_GAME or self.kind == "hcpe3":
            return [self.hcpe3()]
        game, parts, at = Game(*self.start), list[bytes](), 0
        for ply in range(self.length):
            if ply % MAX_MOVES_A_GAME == 0:
                parts.append(self._header(game, min(MAX_MOVES_A_GAME, self.length - ply), True))
            move, _, count = struct.unpack_from("<HhH", self.plies, at)
            parts[-1] += self.plies[at : (at := at + 6 + 4 * count)]
            game.push(move)
        return parts

    def _header(self, game: Game, length: int, flagged: bool) -> bytes:
        flags = RESULT_FLAGS.get(self.ending, 0) if self.flags is None else self.flags
        flags = flags & ~(0 if self.result else UNKNOWN_RESULT) if flagged else 0
        flags |= UNKNOWN_RESULT * (self.ending == "unfinished")
        return _HEADER.pack(game.hcp(), length, self.result | flags, self.opponent)
