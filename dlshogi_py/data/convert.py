"""`convert`: games from any format to another, filtered and checked."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from dlshogi_py.data.compression import inner_suffix
from dlshogi_py.data.readers import TRAINING_KINDS, is_trainable, iter_records
from dlshogi_py.data.record import ENDINGS, Record
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import find_files, is_review
from dlshogi_py.data.split import Split
from dlshogi_py.data.writers import POSITION_BYTES, TRAINING_FILES, check_output, open_writer
from dlshogi_py.rules.notation import lacks_pieces
from dlshogi_py.util.errors import UserError, check_type, counts_text
from dlshogi_py.util.files import StrPath, refuse_overwriting
from dlshogi_py.util.notes import Notify, Progress, notify, progress, reporting
from dlshogi_py.util.recipes import Seed, Share, between, check_choice, load_settings

_KEEP_UNFINISHED = "`relabel` takes games without a result; --unfinished-as-draws calls them drawn"


@dataclass(frozen=True)
class ConvertSettings:
    min_rating: Annotated[float, between(0, 100_000)] = 0.0
    min_moves: Annotated[int, between(0, 100_000)] = 0
    max_moves: Annotated[int, between(0, 100_000)] = 0  # 0 is no limit
    endings: str = ""  # those to keep, parted by commas; empty for all
    even_only: bool = False
    duplicates: Literal["auto", "drop", "keep"] = "auto"
    unfinished_as_draws: bool = False
    test_share: Share = 0.05
    seed: Seed = 0

    @property
    def kept_endings(self) -> Sequence[str]:
        return self.endings.replace(",", " ").split() or ENDINGS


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
    """Write the games in `inputs` to `output`. `notify` hears of the ones that are skipped."""
    check_type("inputs", inputs, (str, os.PathLike, Iterable), "a path, or a list of paths")
    check_type("output", output, (str, os.PathLike), "a path")
    chosen = load_settings(ConvertSettings, None, settings)
    for ending in chosen.kept_endings:
        check_choice("an ending", ending, ENDINGS)
    targets = [Path(path) for path in (output, test_output) if path is not None]
    if test_output is None and settings.get("test_share") is not None:
        raise UserError("a test share needs --test-output, the file for those games")
    if len({os.path.realpath(target) for target in targets}) < len(targets):
        raise UserError("the test games need a file of their own")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    with reporting(progress, notify):
        return _convert(list(map(Path, given)), targets, chosen)


def _convert(inputs: list[Path], targets: list[Path], chosen: ConvertSettings) -> dict[str, Any]:
    """The second of `targets`, if there is one, is for the test games."""
    skips, wanted, split = Skips(tell=True), _Filter(chosen), Split(chosen.test_share, chosen.seed)
    files = find_files(inputs, skips)
    # Of duplicates the first is kept, and an analysis has our scores in place of the record's.
    files.sort(key=lambda file: is_review(file.name))
    for target in targets:
        check_output(target)
        for file in files:
            refuse_overwriting(file, target)
    for_training = any(inner_suffix(target) in TRAINING_FILES for target in targets)
    needs_moves = any(inner_suffix(x) not in (*POSITION_BYTES, ".usi", ".sfen") for x in targets)

    with ExitStack() as stack:
        writers = [stack.enter_context(open_writer(target)) for target in targets]
        for index, file in enumerate(files):
            progress(f"converting: {writers[0].games:,} games", index, len(files))
            for count, (name, place, record) in enumerate(iter_records(file, skips), 1):
                if count % 256 == 0:
                    progress(f"converting: {writers[0].games:,} games", index, len(files))
                if not wanted.wants(record):
                    continue
                if chosen.unfinished_as_draws and record.ending == "unfinished":
                    record = dataclasses.replace(record, ending="other")
                if for_training and not is_trainable(name, place, record, skips):
                    continue
                if for_training and record.length == 0 and record.kind not in TRAINING_KINDS:
                    skips(name, "empty", f"{place}: the game has no move to learn")
                    continue
                if record.lone_score is not None and needs_moves:
                    skips(name, "no_move", f"{place}: the position has no move")
                elif wanted.is_new(record):
                    for is_test, part in split.add(record) if targets[1:] else [(False, record)]:
                        writers[is_test].write(part)
        for is_test, part in split.finish():
            writers[is_test].write(part)
        if not any(writer.games for writer in writers):
            raise UserError(_nothing_left(skips, wanted.counts))
    for note in (note for writer in writers for note in writer.notes):
        notify(note)
    test = writers[1] if len(writers) > 1 else None
    for writer in (writer for writer in writers if not writer.games):
        remedy = "raise" if writer is test else "lower"
        notify(
            f"{writer.path} is empty: no game fell on its side; "
            f"{remedy} --test-share from {chosen.test_share:g}"
        )
    if "no_result" in skips.counts:
        notify(_KEEP_UNFINISHED)
    if chosen.duplicates == "auto" and len(wanted.seen_labelled) > 1:
        notify("records and training files were mixed; --duplicates drop removes games in both")
    return {
        "output": str(writers[0].path),
        "files": len(files),
        "games": writers[0].games,
        "moves": writers[0].moves,
        "test_output": test and str(test.path),
        "test_games": test and test.games,
        "test_moves": test and test.moves,
        "filtered": dict(wanted.counts),
        "skipped": dict(skips.counts),
        "skipped_examples": skips.examples,
    }


def _nothing_left(skips: Skips, filtered: Counter[str]) -> str:
    counts = skips.counts + filtered
    if not counts:
        return "no game to write: the inputs hold no file"
    hint = f"; {_KEEP_UNFINISHED}" * ("no_result" in counts)
    hint += "; in training files most endings are `other`" * ("ending" in counts)
    return f"no game to write; left out: {counts_text(counts)}{hint}"
