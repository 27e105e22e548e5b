"""Opens a book of either kind, and picks a move from it."""

import dataclasses
import random
from pathlib import Path

from dlshogi_py.engine.book.apery import AperyBook
from dlshogi_py.engine.book.base import Book, BookMove
from dlshogi_py.engine.book.yaneuraou import YaneuraOuBook
from dlshogi_py.engine.options.values import Options
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import parse_move
from dlshogi_py.util.errors import UserError, first_line

_KINDS: dict[str, type[AperyBook | YaneuraOuBook]] = {".bin": AperyBook, ".db": YaneuraOuBook}


def open_book(path: Path) -> Book:
    if path.suffix.lower() not in _KINDS:
        raise UserError(f"Book_File {path} is neither a YaneuraOu .db nor an Apery .bin")
    try:
        with path.open("rb") as stream:
            if not stream.read(1):
                raise UserError(f"Book_File {path} is empty")
        return _KINDS[path.suffix.lower()](path)
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read Book_File {path}: {first_line(error)}") from error


def choose_book_move(
    book: Book, board: Board, options: Options, rng: random.Random
) -> BookMove | None:
    legal, least = board.legal_moves(), options.number("Min_Book_Score")
    entries = book.moves(board)
    if entries and not any(entry.move in legal for entry in entries):
        raise UserError(f"the book's move {entries[0].move} is illegal in {board.sfen()}")
    moves = [entry for entry in entries if entry.move in legal and entry.score >= least]
    if not moves:
        return None
    if options["Best_Book_Move"]:
        chosen = max(moves, key=lambda m: (m.count, m.score))
    else:
        counts = [m.count for m in moves]
        chosen = rng.choices(moves, counts if any(counts) else None)[0]
    after = board.copy()
    after.push(chosen.move)
    # A book knows nothing of repetition, and the search does.
    if after.outcome() is not None or not game_of(board).without_fouls([parse_move(chosen.move)]):
        return None
    return (
        chosen if chosen.reply in after.legal_moves() else dataclasses.replace(chosen, reply=None)
    )
