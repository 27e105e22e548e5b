"""`analyze` of a record or a folder of them."""

import dataclasses
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dlshogi_py import Board, Engine, __version__
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Shown, say
from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import find_files, is_review
from dlshogi_py.data.writers import KIF_ENCODINGS
from dlshogi_py.engine.mate_problems import is_composed
from dlshogi_py.engine.tools.review import PlayerSummary, Verdict, review, summaries
from dlshogi_py.engine.tools.review_files import fault_text, player_names, review_kif
from dlshogi_py.engine.tools.review_picture import draw_review
from dlshogi_py.engine.tools.review_places import Place
from dlshogi_py.engine.tools.wording import Wording
from dlshogi_py.rules.game import Game
from dlshogi_py.util.display import text_table
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import refuse_overwriting

Limits = tuple[int | None, float | None]  # playouts and seconds
_SHOWN_PLIES = 6
_MAX_GAMES = 10_000


class _Game(NamedTuple):
    name: str
    record: Record
    place: Place


def review_file(
    path: Path,
    record: Record,
    number: int | None,
    kif: Path | None,
    limits: Limits,
    options: dict[str, object],
    words: Wording,
) -> Shown:

    if kif is None or flags.is_folder(kif):
        place = Place.free(kif or Path(), f"{path.stem}{f'-{number}' if number else ''}", record)
    elif kif.suffix.lower() in KIF_ENCODINGS:
        place = Place(kif, record)
    else:
        raise UserError(f"{kif}: the output is a .kif, or a .kifu for UTF-8")
    refuse_overwriting(path, place.kif)
    (game,), totals = _review([_Game("", record, place)], limits, options, words)
    return Shown({**game, **totals.result}, totals.text)


def review_folder(
    folder: Path, target: Path, limits: Limits, options: dict[str, object], words: Wording
) -> Shown:

    if target.suffix.lower() in KIF_ENCODINGS or target.is_file():
        raise UserError(f"{target}: for a folder of records, the output is a folder too")
    games = _games_in(folder, target)
    reviewed, totals = _review(games, limits, options, words)
    named = [{"name": x.name} | result for x, result in zip(games, reviewed, strict=True)]
    return Shown({"games": named, **totals.result}, totals.text)


def _games_in(folder: Path, target: Path) -> list[_Game]:

    reject, games, taken = Skips(tell=True), list[_Game](), set[str]()
    for file in find_files([folder], reject):
        if is_review(file.name):
            continue
        records = list(islice(iter_records(file, reject), _MAX_GAMES + 1))
        for name, place, record in records:
            try:
                Game(*record.start)
                if not record.length or is_composed(record.start):
                    raise UserError(
                        "it is a problem or a position, which `mate` or `analyze` takes"
                    )
                free = Place.free(target, file.stem, record, taken)
            except UserError as error:
                reject(name, "not_a_game", f"{place}: {error}")
                continue
            if len(games) == _MAX_GAMES:
                raise UserError(f"{folder} holds more than {_MAX_GAMES:,} games")
            taken.add(free.kif.name.casefold())
            games.append(_Game(name + f", {place}" * (len(records) > 1), record, free))
    if not games:
        raise UserError(f"{folder} holds no game to review")
    return games


def _review(
    games: Sequence[_Game], limits: Limits, options: dict[str, object], words: Wording
) -> tuple[list[dict[str, object]], Shown]:
    """The result of each game, and of them all."""
    results, judged = list[dict[str, object]](), []
    with Engine(options=options) as engine:
        settings = ascii((__version__, str(engine.info), engine._played_options(), limits, words))
        for name, record, place in games:
            kif, png = place.kif, place.picture
            if not (verdicts := place.verdicts(settings)):
                engine.clear()
                verdicts = review(engine, record, *limits)
                text_and_picture = (
                    review_kif(record, verdicts, kif, words),
                    draw_review(record, verdicts, png, words),
                )
                place.write(*text_and_picture, settings, verdicts)
            judged.append((player_names(record, words), verdicts))
            moves = list(map(dataclasses.asdict, verdicts))
            results.append({"moves": moves, "output": str(kif), "picture": str(png)})
            marked = sum(verdict.mark is not None for verdict in verdicts)
            closing = words.say(
                "{} of {} moves are marked; see {} and {}", marked, len(verdicts), kif, png
            )
            say(
                "\n".join(filter(None, (name, _marked_moves(record, verdicts, words), closing)))
                + "\n"
            )
        info = engine.info
    players = summaries(judged)
    totals = {"players": list(map(dataclasses.asdict, players)), **dataclasses.asdict(info)}
    return results, Shown(totals, f"{_summary(players, words)}\n{info}")


def _marked_moves(record: Record, verdicts: Sequence[Verdict], words: Wording) -> str:

    board, rows = Board(record.sfen), []
    for x in verdicts:
        if x.mark:
            move = words.line(board, [x.move])
            better = words.say("better {}", words.line(board, x.best_line[:_SHOWN_PLIES]))
            move = move if words.japanese else f"{x.side} {move}"
            rows.append([str(x.number), move, words.say(x.mark), fault_text(x, words), better])
        board.push(x.move)
    return text_table(rows, "><<<<")


def _summary(players: Sequence[PlayerSummary], words: Wording) -> str:
    titles = ["player", "games", "moves", "agreement", "mean loss"]
    titles += ["inaccuracies", "mistakes", "blunders", "missed mates"]
    rows = [list(map(words.say, titles))]
    for x in players:
        counts = (x.inaccuracies, x.mistakes, x.blunders, x.missed_mates)
        shares = (f"{x.agreement:.0%}", f"{x.mean_loss:.1%}")
        rows.append([x.name, str(x.games), str(x.moves), *shares, *map(str, counts)])
    return text_table(rows, "<>>>>>>>>")
