"""Tree reuse, the byte budget and the cache of evaluations."""

import random

import pytest
from support.refusals import refused
from support.searches import MATSURI, by_move, run, searched, visits

from dlshogi_py import Board
from dlshogi_py.engine.search.batch import Batch
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.report import best_line, root_moves, statistics
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move


def begin(search, position, playouts=100, reuse=True, **settings):
    search.begin(game_of(Board.from_usi(position)), SearchSettings(**settings), playouts, reuse)
    return search


def test_the_played_moves_subtree_is_kept():
    search = searched("startpos", 2000)
    move, count = next(iter(visits(search).items()))
    begin(search, f"startpos moves {move}")
    assert sum(visits(search).values()) == count - 1 > 50
    assert sum(visits(run(search)).values()) == count - 1 + 100


@pytest.mark.parametrize(
    ("position", "changes"),
    [
        ("startpos moves 7g7f", {"reuse": False}),
        ("startpos moves 7g7f", {"max_moves": 100}),
        ("startpos moves 2g2f", {}),
        ("startpos", {}),
        ("lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/7R1/LNSGKGSNL b - 1 moves 7g7f", {}),
    ],
)
def test_the_tree_is_dropped_when_it_does_not_apply(position, changes):
    assert root_moves(begin(searched("startpos moves 7g7f", 500), position, **changes)) == []


def test_rerooting_frees_nothing_at_once_and_everything_in_time():
    search = searched("startpos", 8000, search=Search(8 << 20))
    before = statistics(search).hashfull
    begin(search, f"startpos moves {list(visits(search))[-1]}", 2000)
    assert statistics(search).hashfull == before > 150
    assert statistics(run(search)).hashfull < before / 3


@pytest.mark.parametrize("size", [1 << 16, 1 << 20])
def test_a_full_tree_is_pruned_and_the_search_goes_on(size):
    search = searched(MATSURI, 30_000, search=Search(size), leaf_mate_depth=1)
    assert sum(visits(search).values()) == 30_000
    assert 600 < statistics(search).hashfull <= 1000
    board = Board(MATSURI)
    for move in best_line(search, root_moves(search)[0].move):
        board.push(format_move(move))
    assert len(board.moves) >= 3  # the most visited part was not what went


def test_a_long_game_in_a_small_tree_leaks_nothing():
    """At the end, the tree takes as many cells as a new one that holds the same search."""
    size = 1 << 17  # 1,023 cells, so that hashfull counts them nearly one by one
    search, board, rng = Search(size), Board(), random.Random(0)
    for _ in range(80):
        searched(board.usi(), 400, search=search, leaf_mate_depth=1)
        board.push(rng.choice(list(visits(search))[:2]))
    searched(board.usi(), 400, search=search, leaf_mate_depth=1)
    # A move with one visit has no subtree to keep, but moving to it does not clear the tree.
    board.push(next(move for move, count in visits(search).items() if count == 1))
    assert statistics(begin(search, board.usi(), leaf_mate_depth=1)).hashfull > 500
    old, new = (
        searched(board.usi(), 120, search=tree, batch_size=1, leaf_mate_depth=1)
        for tree in (search, Search(size))
    )
    assert visits(old) == visits(new)
    assert statistics(old).hashfull == statistics(new).hashfull


@pytest.mark.parametrize("size", [1 << 16, 8 << 20])
def test_the_cache_changes_nothing_but_the_networks_work(size):
    plain = searched("startpos", 3000, batch_size=1)
    cached = searched("startpos", 3000, batch_size=1, search=Search(32 << 20, Cache(size)))
    assert by_move(cached) == by_move(plain)
    counts = statistics(cached)
    assert counts.cache_hits > 0
    assert counts.evaluations + counts.cache_hits == statistics(plain).evaluations


def test_the_cache_outlives_a_tree_but_not_a_temperature_or_clearing():
    cache = Cache(8 << 20)

    def evaluations(**settings):
        search = searched(MATSURI, 200, batch_size=1, search=Search(1 << 20, cache), **settings)
        return statistics(search).evaluations

    first = evaluations()
    assert first > 150
    assert evaluations() == 0
    assert evaluations(temperature=1.0) > 150
    cache.clear()
    assert evaluations() == first


def test_a_repetition_is_not_cached_and_is_found_in_a_cached_position():
    search = Search(8 << 20, Cache(8 << 20))
    repeating = "startpos moves" + " 5i5h 5a5b 5h5i 5b5a" * 2 + " 5i5h 5a5b 5h5i"
    searched("startpos", 10, search=search)
    assert by_move(searched(repeating, 3000, search=search))["5b5a"].proven.result == "draw"
    fresh = Board.from_usi(repeating).sfen()
    found = by_move(searched(fresh, 3000, search=search))["5b5a"]
    assert found.visits
    assert found.proven is None


@pytest.mark.parametrize(
    ("part", "value"), [("policy", "nan"), ("policy", "inf"), ("value", "nan"), ("value", 2)]
)
def test_bad_outputs_are_refused_and_leave_the_tree_sound(part, value):
    evaluator, search = FakeEvaluator(), searched("startpos", 50)
    slot = evaluator.lanes[0][0]
    batch = Batch(slot)
    assert begin(search, "startpos").gather(batch, 8) > 2
    evaluator.submit(slot, batch.count)
    getattr(slot, part)[2] = float(value)
    with refused("NaN"):
        search.apply(batch)
    assert sum(visits(run(search)).values()) == 150


def test_a_search_cannot_begin_with_a_batch_out():
    search, batch = begin(Search(1 << 20), "startpos"), Batch(FakeEvaluator().lanes[0][0])
    assert search.gather(batch, 8) == 1
    with pytest.raises(RuntimeError, match="in flight"):
        begin(search, "startpos")
    search.abandon(batch)
    assert run(begin(search, "startpos")).playouts == 100
