"""`book`: rounds of choosing positions, searching them in shared batches, and backing up."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from dlshogi_py.data.readers import iter_records
from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.sources import find_files
from dlshogi_py.engine.batched.position_search import PositionSearch
from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.options.values import Options, models_ini
from dlshogi_py.engine.resources import request_for
from dlshogi_py.engine.scores import centipawns
from dlshogi_py.engine.search.report import best_line, root_moves
from dlshogi_py.engine.search.search import Search
from dlshogi_py.generate.book.db_file import MAX_POSITIONS, BookFile, read_book
from dlshogi_py.generate.book.graph import Edge, Node, back_up, cheapest_leaves, position_of
from dlshogi_py.generate.teacher import SEARCH_OPTIONS
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.run_folder import RunFolder
from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import format_move
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import weights_file
from dlshogi_py.util.notes import notify, progress
from dlshogi_py.util.recipes import check_range

_MOST_MOVES = 6  # of one position
_LEAST_VISITS = 0.04  # as a share of the best move's; with fewer, a score is little but noise
_ROUND_SHARE = 0.1  # of the book; each round goes through all of it, so they grow with it
_SAVE_SECONDS = 10.0


def _roots_of_games(paths: Sequence[Path], plies: int) -> dict[str, int]:
    """The positions of their first `plies` moves, the most frequent first."""
    skips, counts, numbers = Skips(tell=True), Counter[str](), dict[str, int]()
    for path in find_files(paths, skips):
        for name, place, record in iter_records(path, skips, plies):
            try:
                board = Board(record.sfen)
            except UserError as error:
                skips(name, "puzzle", f"{place}: {error}")
                continue
            for move in [*record.moves[:plies], None]:
                counts[position := position_of(board)] += 1
                numbers.setdefault(position, board.move_number)
                if move is not None:
                    board.push(format_move(move))
            if len(counts) > 5 * MAX_POSITIONS:
                raise UserError("the games have too many positions; give fewer, or lower --plies")
    if not counts:
        raise UserError("there is no game to start the book from")
    return {x: numbers[x] for x in sorted(counts, key=lambda x: (-counts[x], numbers[x]))}


def _edges(search: Search) -> list[Edge]:
    best, *others = root_moves(search, _MOST_MOVES)
    edges = []
    for found in (best, *(x for x in others if x.visits >= _LEAST_VISITS * best.visits)):
        # Some move with few visits always looks better by chance, so none may pass the best.
        score = centipawns(min(found.win_rate or 0, best.win_rate or 0), SCORE_SCALE)
        move, *replies = map(format_move, best_line(search, found.move))
        edges.append(Edge(move, next(iter(replies), None), score - (found is not best)))
    return edges


def grow_book(
    path: Path,
    positions: int,
    nodes: int,
    options: Options,
    games: Sequence[Path],
    plies: int,
    max_move: int,
    mix: bool,
) -> dict[str, Any]:
    """Until the book at `path` holds `positions`, those that it has already included."""
    check_range("positions", positions, 1, MAX_POSITIONS)
    check_range("nodes", nodes, 1, MAX_NODES)
    if path.suffix.lower() != ".db":
        raise UserError(f"{path}: the book's name must end in .db")
    roots = _roots_of_games(games, plies) if games else {position_of(Board()): 1}
    model = weights_file(Path(options.text("DNN_Model"))) if options["DNN_Model"] else None
    options = options.over(models_ini(model) if model else {})
    with RunFolder(path, migrations.book, output=path, read=read_book) as run:
        book: BookFile = run.stored["book"]
        graph = book.graph
        had, runs = len(graph), None
        if had < positions:
            with closing(load_evaluator(model, request_for(options))) as evaluator:
                used = {"model": evaluator.info.model_sha256, "nodes": nodes}
                used |= {name: options[name] for name in SEARCH_OPTIONS}
                if not mix:  # minimax would favour whichever search gives the bolder scores
                    run.check(used, remedy="repeat those, choose another file, or give --mix")
                book.search = used
                book.adopt()
                if had:
                    notify(f"going on from the {had:,} positions in {path}")
                search, runs = PositionSearch(evaluator, options, nodes), str(evaluator.info)
                _grow(book, roots, positions, max_move, search)
            if len(graph) < positions:
                notify(f"no more positions can be reached by move {max_move}")
        else:
            notify(f"{path} has {had:,} positions already; a larger --positions extends it")
    first = graph.get(next(iter(roots)))
    best = max(first.edges, key=lambda edge: edge.score) if first and first.edges else None
    return {
        "output": str(path),
        "positions": len(graph),
        "added": len(graph) - had,
        "moves": sum(len(node.edges) for node in graph.values()),
        "last_move_number": max((node.move_number for node in graph.values()), default=0),
        "first_move": best and best.move,
        "first_score": best and best.score,
        "runs": runs,
    }


def _grow(
    book: BookFile, roots: dict[str, int], positions: int, max_move: int, search: PositionSearch
) -> None:
    graph = book.graph
    saved_at, saved = time.monotonic(), len(graph)
    try:
        while len(graph) < positions:
            size = min(max(4 * search.rows, int(_ROUND_SHARE * len(graph))), positions - len(graph))
            open_games = (x for x in cheapest_leaves(graph, roots, max_move) if x.legal_moves())
            if not (boards := list(islice(open_games, size))):
                break
            found = search.search(
                list(map(game_of, boards)),
                _edges,
                lambda done: progress("growing the book", len(graph) + done, positions),
            )
            for board, edges in zip(boards, found, strict=True):
                node = Node(position_of(board), board.move_number, edges)
                node.recount()
                graph[node.position] = node
            back_up(graph)
            if time.monotonic() > saved_at + _SAVE_SECONDS:
                book.write()
                saved_at, saved = time.monotonic(), len(graph)
    finally:
        if len(graph) > saved:
            back_up(graph)  # Ctrl-C may have cut the last one short
            book.write()
