"""The compiled search against a slow, obvious one."""

import math
from collections import Counter

import numpy as np
import pytest
from support.searches import MATSURI, by_move, searched, visits

from dlshogi_py import Board
from dlshogi_py.engine.search.settings import Exploration, SearchSettings
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.notation import format_move


class Node:
    def __init__(self, prior=0.0):
        self.prior, self.visits, self.wins, self.children = prior, 0, 0.0, None
        self.in_flight = 0


def expand(node, game, temperature, evaluator=FakeEvaluator()):  # noqa: B008
    logits, value = evaluator.run(np.frombuffer(game.packed_features(57), np.uint8)[None])
    moves = game.useful_moves()
    weights = np.exp([float(logits[0, game.label(move)]) / temperature for move in moves])
    pairs = sorted(zip(weights / weights.sum(), moves, strict=True), reverse=True)
    node.children = {move: Node(prior) for prior, move in pairs}
    return float(value[0])


def share(node, count, rule):
    """The moves that `count` visits take, one by one. All see the same weight of exploration."""
    children = node.children.values()
    finished, wins = sum(c.visits for c in children), sum(c.wins for c in children)
    total = finished + sum(child.in_flight for child in children) + (count - 1) / 2
    c = rule.c_init + math.log((total + rule.c_base + 1) / rule.c_base)
    explored = sum(child.prior * (child.visits + child.in_flight) for child in children)
    reduction = rule.fpu_reduction * math.sqrt(explored)
    first_play = max(0, wins / finished - reduction) if finished else 0

    def score(move):
        child = node.children[move]
        q = child.wins / child.visits if child.visits else first_play
        return q + c * child.prior * math.sqrt(max(total, 1)) / (1 + child.visits + child.in_flight)

    taken = Counter()
    for _ in range(count):
        move = max(node.children, key=score)
        node.children[move].in_flight += 1
        taken[move] += 1
    return taken


def descend(node, count, settings, path=()):
    """For each visit, the moves and nodes down to its leaf."""
    if node.children is None:
        return [path] * count
    taken = share(node, count, settings.inner if path else settings.root)
    paths = []
    for move, visits_there in taken.items():
        child = node.children[move]
        paths += descend(child, visits_there, settings, (*path, (move, child)))
    return paths


def search_a_batch(root, game, settings, size, left):
    """Returns how many playouts it made."""
    paths, collisions = [], []
    root_visits = 1 + sum(child.visits for child in root.children.values())
    while len(paths) < min(size, left) and len(collisions) < size + root_visits // 256:
        for path in descend(root, min(size, left) - len(paths), settings):
            (collisions if path in paths else paths).append(path)
    for path in paths:
        for move, _ in path:
            game.push(move)
        value = expand(path[-1][1], game, settings.temperature)
        for _, node in reversed(path):
            value = 1 - value
            node.visits, node.wins = node.visits + 1, node.wins + value
            game.pop()
    for path in paths + collisions:
        for _, node in path:
            node.in_flight -= 1
    return len(paths)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize("position", ["startpos", "startpos moves 7g7f 3c3d 8h2b+"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "temperature": 0.8,
            "root": Exploration(2.5, 10_000, 0.1),
            "inner": Exploration(0.6, 50, 0.6),
        },
    ],
)
def test_the_search_follows_the_reference(position, changes, size):
    settings, root, game = SearchSettings(**changes), Node(), game_of(Board.from_usi(position))
    expand(root, game, settings.temperature)
    left = 300
    while left:
        left -= search_a_batch(root, game, settings, size, left)
    found = by_move(searched(position, 300, batch_size=size, leaf_mate_depth=0, **changes))
    assert len(found) == len(root.children)
    for move, child in root.children.items():
        ours = found[format_move(move)]
        assert ours.prior == pytest.approx(child.prior, rel=1e-3)
        assert abs(ours.visits - child.visits) <= 1  # priors keep 11 bits, so near-ties may flip
        if ours.visits == child.visits > 0:
            assert ours.win_rate == pytest.approx(child.wins / child.visits, abs=0.004)


@pytest.mark.parametrize("playouts", [1, 2, 9, 1000])
@pytest.mark.parametrize("batch_size", [1, 8, 256])
def test_the_node_limit_is_exact(playouts, batch_size):
    search = searched(MATSURI, playouts, batch_size=batch_size)
    assert search.playouts == sum(visits(search).values()) == playouts


def test_useless_non_promotions_are_left_out():
    moves = by_move(searched("startpos moves 7g7f 3c3d", 10))
    assert "8h2b+" in moves
    assert "8h2b" not in moves


def test_a_small_tree_searches_with_lower_constants_which_fade():
    def found(**settings):
        return visits(searched("startpos", 200, **settings))

    lower = {"root": Exploration(0.3, 2e4, 0.125), "inner": Exploration(0.65, 2e4, 0.125)}
    usual = dict.fromkeys(lower, Exploration(1, 2e4, 0.25))
    # Beside such a `small_tree`, 200 visits are as none.
    assert found(small_tree=2**40, **usual) == found(**lower) != found(**usual)
    faded, plain = (visits(searched("startpos", 3000, small_tree=n)) for n in (1, 0))
    assert max(faded.values()) == pytest.approx(max(plain.values()), rel=0.1)
