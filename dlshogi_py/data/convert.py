"""`convert`: games or their positions from any format to another, filtered and checked."""

import dataclasses
import glob
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Annotated, Any, Literal

from dlshogi_py.data.compression import inner_suffix
from dlshogi_py.data.outputs import Stage, open_output, part_names, staging, with_label
from dlshogi_py.data.positions import PositionSettings, PositionWriter
from dlshogi_py.data.readers import (
    TRAINING_KINDS,
    has_hcp,
    is_trainable,
    records_in,
    training_games,
    watched_sources,
)
from dlshogi_py.data.record import ENDINGS, Record
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import Source, find_files, is_review
from dlshogi_py.data.split import Split
from dlshogi_py.data.writers import (
    KIF_ENCODINGS,
    POSITION_BYTES,
    POSITION_FILES,
    TRAINING_FILES,
    check_output,
    open_writer,
)
from dlshogi_py.rules.notation import lacks_pieces
from dlshogi_py.util.errors import UserError, check_type, counts_text
from dlshogi_py.util.files import StrPath, refuse_overwriting
from dlshogi_py.util.notes import Notify, Progress, notify, reporting
from dlshogi_py.util.recipes import Share, between, check_choice, load_settings

_KEEP_UNFINISHED = "`relabel` takes games without a result; --unfinished-as-draws calls them drawn"
_HINTS = {
    "no_labels": "`relabel` gives labels to the positions of an .hcp",
    "no_result": _KEEP_UNFINISHED,
    "ending": "in training files most endings are `other`",
    "no_move_number": "--from-move and --to-move keep only positions whose move number is known",
    "no_score": "--max-score keeps only positions that have a score",
}
_LINES = (".usi", ".sfen")


@dataclass(frozen=True)
class ConvertSettings(PositionSettings):
    min_rating: Annotated[float, between(0, 100_000)] = 0.0
    min_moves: Annotated[int, between(0, 100_000)] = 0
    max_moves: Annotated[int, between(0, 100_000)] = 0  # 0 is no limit
    endings: str = ""  # those to keep, parted by commas; empty for all
    even_only: bool = False
    duplicates: Literal["auto", "drop", "keep"] = "auto"
    unfinished_as_draws: bool = False
    test_share: Share = 0.05
    split: Annotated[int, between(1, 100_000)] = 0

    @property
    def kept_endings(self) -> Sequence[str]:
        return self.endings.replace(",", " ").split() or ENDINGS

    @property
    def looks_at_games(self) -> bool:
        """Whether a game of a training file can be left out, or changed."""
        limits = (self.min_rating, self.min_moves, self.max_moves, self.endings, self.even_only)
        return any(limits) or self.unfinished_as_draws or self.duplicates == "drop"


class _Filter:
    def __init__(self, settings: ConvertSettings) -> None:
        self._settings, self._endings = settings, settings.kept_endings
        self._seen: set[bytes] = set()
        self.seen_labelled: set[bool] = set()
        self.counts: Counter[str] = Counter()

    def wants(self, record: Record) -> bool:
        settings = self._settings
        if settings.min_rating and min(record.ratings) < settings.min_rating:
            self.counts["rating"] += 1
        elif not settings.min_moves <= record.length <= (settings.max_moves or record.length):
            self.counts["length"] += 1
        elif record.ending not in self._endings:
            self.counts["ending"] += 1
        elif settings.even_only and lacks_pieces(record.start):
            self.counts["handicap"] += 1
        else:
            return True
        return False

    def is_new(self, record: Record) -> bool:
        # In training files a repeat has labels of its own, and gives its position more weight.
        self.seen_labelled.add(labelled := record.kind in TRAINING_KINDS)
        if self._settings.duplicates == "keep" or (
            labelled and self._settings.duplicates == "auto"
        ):
            return True
        if repeated := record.repeats(self._seen):
            self.counts["duplicate"] += 1
        return not repeated


def convert(
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    test_output: StrPath | None = None,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Write the games in `inputs`, or their positions, to `output`. `notify` hears of skips."""
    check_type("inputs", inputs, (str, os.PathLike, Iterable), "a path, or a list of paths")
    check_type("output", output, (str, os.PathLike), "a path")
    chosen = load_settings(ConvertSettings, None, settings)
    for ending in chosen.kept_endings:
        check_choice("an ending", ending, ENDINGS)
    targets = [Path(path) for path in (output, test_output) if path is not None]
    if test_output is None and settings.get("test_share") is not None:
        raise UserError("a test share needs --test-output, the file for those games")
    if chosen.to_move and chosen.from_move > chosen.to_move:
        raise UserError(f"no move is from {chosen.from_move} to {chosen.to_move}")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    with reporting(progress, notify):
        return _Conversion(list(map(Path, given)), targets, chosen).run()


class _Conversion:
    def __init__(self, inputs: list[Path], targets: list[Path], chosen: ConvertSettings) -> None:
        """The second of `targets`, if there is one, is for the test games."""
        self._targets, self._chosen, self._skips = targets, chosen, Skips(tell=True)
        self._wanted, self._split = _Filter(chosen), Split(chosen.test_share, chosen.seed)
        self._files = find_files(inputs, self._skips)
        # Of duplicates the first is kept, and an analysis has our scores in place of the record's.
        self._files.sort(key=lambda file: is_review(file.name))
        self._parts = [chosen.split, 0][: len(targets)]
        self._games, self._moves, self._notes = [0] * len(targets), [0] * len(targets), list[str]()
        suffixes = [inner_suffix(target) for target in targets]
        self._by_position = " and ".join(chosen.position_flags) or "an .hcp" * (".hcp" in suffixes)
        self._for_training = any(suffix in TRAINING_FILES for suffix in suffixes)
        self._needs_moves = not (self._by_position or {*suffixes} <= {*POSITION_BYTES, *_LINES})
        self._check_targets()

    def _check_targets(self) -> None:
        for target in self._targets:
            check_output(target)
            if self._by_position and inner_suffix(target) not in POSITION_FILES:
                raise UserError(
                    f"{target} holds whole games; with {self._by_position}, write positions: "
                    f"{' '.join(POSITION_FILES)}"
                )
        if self._chosen.split and self._targets[0].suffix.lower() in KIF_ENCODINGS:
            raise UserError(f"{self._targets[0]} gets a file for each game, so leave out --split")
        names = part_names(self._targets[0], self._chosen.split) + self._targets[1:]
        if len(set(map(os.path.realpath, names))) < len(names):
            raise UserError("the test games need a file of their own")
        for name in filter(os.path.exists, names):
            for file in self._files:
                refuse_overwriting(file, name)

    def run(self) -> dict[str, Any]:
        with staging() as stage, ExitStack() as stack:
            more = (self._write_positions if self._by_position else self._write_games)(stage, stack)
        targets, has_tests = self._targets, len(self._targets) > 1
        if self._chosen.split:
            more["outputs"] = list(map(str, part_names(targets[0], self._chosen.split)))
        for note in (*self._notes, *self._closing_notes()):
            notify(note)
        return {
            "output": str(targets[0]),
            "files": len(self._files),
            "games": self._games[0],
            "moves": self._moves[0],
            "test_output": str(targets[1]) if has_tests else None,
            "test_games": self._games[1] if has_tests else None,
            "test_moves": self._moves[1] if has_tests else None,
            **more,
            "filtered": dict(self._wanted.counts),
            "skipped": dict(self._skips.counts),
            "skipped_examples": self._skips.examples,
        }

    def _write_games(self, stage: Stage, stack: ExitStack) -> dict[str, Any]:
        opened = map(open_writer, self._targets, self._parts, repeat(stage))
        writers = [stack.enter_context(writer) for writer in opened]
        self._read(lambda _, is_test, record: writers[is_test].write(record))
        if not any(self._games):
            raise UserError(self._nothing_left("game", {}))
        stack.close()
        self._moves = [writer.moves for writer in writers]
        self._notes += [note for writer in writers for note in writer.notes]
        self._tell_of_empty(self._games, "game")
        return {}

    def _write_positions(self, stage: Stage, stack: ExitStack) -> dict[str, Any]:
        opened = map(open_output, self._targets, self._parts, repeat(stage))
        puts = [stack.enter_context(put) for put in opened]
        scratch = stage(part_names(self._targets[0], self._chosen.split)[0]).parent
        writer = PositionWriter(self._targets, puts, self._chosen, scratch)
        intake = stack.enter_context(closing(writer)).intake

        def add(name: str, is_test: bool, record: Record) -> None:
            # A USI line that has no result is an opening, which leads to its last position.
            is_opening = record.kind == "usi" and record.ending == "unfinished"
            intake.add_record(name, record, is_test, is_opening)

        def add_unread(source: Source) -> None:
            name, kind = source.name, str(source.kind)
            for game, number in training_games(source, self._skips):
                intake.add(name, game, number, kind)
                self._games[0] += 1

        # A shuffled file has a game for each position, and a `Record` of each would be slow.
        is_plain = len(self._targets) == 1 and not self._chosen.looks_at_games
        self._read(add, add_unread if is_plain else None)
        writer.finish()
        if not any(writer.written):
            raise UserError(self._nothing_left("position", writer.left_out))
        self._moves = writer.written
        self._tell_of_empty(writer.written, "position")
        self._notes += [hint for reason, hint in _HINTS.items() if reason in writer.left_out]
        return {
            "positions": writer.written[0],
            "test_positions": writer.written[1] if self._targets[1:] else None,
            "positions_left_out": writer.left_out,
            "score_scales": writer.scales,
        }

    def _read(
        self,
        add: Callable[[str, bool, Record], None],
        add_unread: Callable[[Source], None] | None = None,
    ) -> None:
        """`add` gets each game's file, whether it is for tests, and the game."""

        def pass_on(name: str, games: Iterable[tuple[bool, Record]]) -> None:
            for is_test, game in games:
                self._games[is_test] += 1
                add(name, is_test, game)

        def task() -> str:
            return f"converting: {self._games[0]:,} games"

        before = ""  # the file of the game that the split holds back
        for source in watched_sources(self._files, self._skips, task):
            is_bare = source.kind == "hcp" and not self._for_training
            if add_unread and (source.kind in TRAINING_KINDS or is_bare):
                self._wanted.seen_labelled.add(not is_bare)
                add_unread(source)
                continue
            for record in self._wanted_records(source):
                if self._targets[1:]:
                    pass_on(before, self._split.add(record))
                    before = source.name
                else:
                    pass_on(source.name, [(False, record)])
        pass_on(before, self._split.finish())

    def _wanted_records(self, source: Source) -> Iterator[Record]:
        name, skips = source.name, self._skips
        if source.kind == "hcp" and self._for_training:
            skips(name, "no_labels", "holds positions alone; `relabel` gives them labels")
            return
        for place, record in records_in(source, skips):
            if not self._wanted.wants(record):
                continue
            if self._chosen.unfinished_as_draws and record.ending == "unfinished":
                record = dataclasses.replace(record, ending="other")
            if self._for_training and not is_trainable(name, place, record, skips):
                continue
            if self._by_position and not self._for_training:
                if not has_hcp(name, place, record, skips):
                    continue
            elif self._for_training and record.length == 0 and record.kind not in TRAINING_KINDS:
                skips(name, "empty", f"{place}: the game has no move to learn")
                continue
            if record.lone_score is not None and self._needs_moves:
                skips(name, "no_move", f"{place}: the position has no move")
            elif self._wanted.is_new(record):
                yield record

    def _tell_of_empty(self, counts: Sequence[int], what: str) -> None:
        self._notes += [
            f"{target} is empty: no {what} fell on its side; "
            f"{remedy} --test-share from {self._chosen.test_share:g}"
            for target, count, remedy in zip(
                self._targets, counts, ("lower", "raise"), strict=False
            )
            if not count
        ]

    def _closing_notes(self) -> Iterator[str]:
        if "no_result" in self._skips.counts:
            yield _KEEP_UNFINISHED
        if self._chosen.duplicates == "auto" and len(self._wanted.seen_labelled) > 1:
            yield "records and training files were mixed; --duplicates drop removes games in both"
        if parts := self._chosen.split:
            target = self._targets[0]
            pattern = with_label(Path(glob.escape(target.name)), "*-of-*").name
            if others := set(target.parent.glob(pattern)) - set(part_names(target, parts)):
                yield f"parts of another split lie beside these, such as {min(others)}"

    def _nothing_left(self, what: str, left_out: dict[str, int]) -> str:
        counts = self._skips.counts + self._wanted.counts + Counter(left_out)
        if not counts:
            return f"no {what} to write: the inputs hold no file"
        hints = [hint for reason, hint in _HINTS.items() if reason in counts]
        return "; ".join([f"no {what} to write; left out: {counts_text(counts)}", *hints])
