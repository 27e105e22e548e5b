"""A GPU sends its logits in FP16."""

import dataclasses

import numpy as np
import pytest
from support.refusals import refused
from support.searches import MATSURI, by_move, run

from dlshogi_py import Board
from dlshogi_py.engine.search.search import Search
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import game_of


def root_after(change, dtype):
    evaluator = FakeEvaluator()
    (slot,) = evaluator.lanes[0]
    evaluator.lanes = [[dataclasses.replace(slot, policy=slot.policy.astype(dtype))]]
    evaluator._logits = change(evaluator._logits).astype(np.float16)
    search = Search(8 << 20)
    search.begin(game_of(Board(MATSURI)), SearchSettings(), 300)
    return by_move(run(search, evaluator))


@pytest.mark.parametrize("change", [lambda x: x - 6, lambda x: x * 1e-6, lambda x: x * -5000])
def test_the_search_is_the_same_as_with_those_numbers_in_fp32(change):
    assert root_after(change, np.float16) == root_after(change, np.float32)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_logit_that_is_no_number_is_still_seen(bad):
    with refused("NaN"):
        root_after(lambda x: np.where(x > 6, bad, x), np.float16)
