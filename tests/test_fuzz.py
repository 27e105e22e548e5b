"""Mutated input for each parser, with whatever it accepts passed on to the compiled code.

Each runs a few seeded cases, or for DLSHOGI_PY_FUZZ_SECONDS. `make sanitize` watches the memory.
"""

import itertools
import os
import random
import time
from pathlib import Path

import numpy as np
import pytest
from support.games import hcpe3_game, hcpe_records, random_game
from support.searches import CAN_DECLARE, MATE_IN_3, MATSURI, run

from dlshogi_py import Board, UserError, convert
from dlshogi_py.data.batches import make_batch
from dlshogi_py.data.readers import is_trainable, iter_records, read_samples
from dlshogi_py.data.skips import Skips
from dlshogi_py.data.text.csa_writer import csa_text
from dlshogi_py.data.text.kif_writer import kif_text
from dlshogi_py.data.validate import Validator
from dlshogi_py.engine import resources
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.search import search as search_module
from dlshogi_py.engine.search.cache import Cache
from dlshogi_py.engine.search.settings import SearchSettings
from dlshogi_py.engine.usi import session
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.rules.board import game_of
from dlshogi_py.rules.dfpn import MAX_PLIES, Solver
from dlshogi_py.util.files import decode_line

SECONDS = float(os.environ.get("DLSHOGI_PY_FUZZ_SECONDS") or 0)
POSITIONS = [
    *(f"sfen {sfen}" for sfen in (MATSURI, MATE_IN_3, CAN_DECLARE)),
    "sfen R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1",
    "sfen 4k4/9/9/9/9/9/9/9/9 b 2R2B4G4S4N4L18P 999999",
    "startpos moves 7g7f 3c3d 8h2b+ 3a2b B*4e",
]


def cases(count, capsys):
    deadline = time.monotonic() + SECONDS
    for seed in itertools.count():
        if seed >= count and time.monotonic() >= deadline:
            break
        yield random.Random(seed)
    if SECONDS:
        with capsys.disabled():
            print(f" {seed:,} cases ", end="")


def mutate(data, chance, alphabet=range(256)):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 1, 2, 4, 12))):
        at, other = (chance.randrange(len(data) or 1) for _ in range(2))
        kind = chance.randrange(8) if data else 0
        if kind == 0:
            data.insert(at, chance.choice(alphabet))
        elif kind == 1:
            del data[at : at + chance.choice((1, 1, 9))]
        elif kind == 2:
            data[at:at] = data[other : other + chance.randrange(1, 12)]
        elif kind == 3:
            data[at] ^= 1 << chance.randrange(8)
        elif kind < 6:
            data[at], data[other] = data[other], data[at]
        else:
            data[at] = chance.choice(alphabet)
    return bytes(data)


@pytest.fixture
def exercise():
    solver, evaluator = Solver(1 << 16), FakeEvaluator()
    search = search_module.Search(1 << 16, Cache(1 << 16))

    def on(board, chance):
        game, before = game_of(board), board.sfen()
        assert Board(before).sfen() == before
        board.features(nyugyoku=True)
        board.outcome()
        assert set(game.checking_moves()) | set(game.useful_moves()) <= set(game.legal_moves())
        verdict = solver.solve(game, MAX_PLIES, 50)[0]
        assert verdict != "none" or game.short_mate(3) is None
        search.begin(game, SearchSettings(leaf_mate_depth=1), 12)
        run(search, evaluator)
        assert board.sfen() == before
        for _ in range(chance.randrange(12)):
            if moves := board.legal_moves():
                board.push(chance.choice(moves))

    return on


def test_sfen(exercise, capsys):
    corpus, accepted = list(POSITIONS), 0
    for chance in cases(1500, capsys):
        text = mutate(chance.choice(corpus).encode(), chance, b"PLNSBRGKplnsbrgk+/ 0123456789-w*")
        try:
            board = Board.from_usi(decode_line(text))
        except UserError as error:
            assert len(str(error).splitlines()) == 1
            continue
        exercise(board, chance)
        accepted += 1
        corpus = [*POSITIONS, *corpus[len(POSITIONS) :][-500:], f"sfen {board.sfen()}"]
    assert accepted > 30


@pytest.mark.slow
def test_records(tmp_path, capsys):
    starts = ("startpos", f"sfen {MATSURI}")
    lines = [
        f"{x} moves {' '.join(random_game(0, 12, Board.from_usi(x).sfen()))} resign" for x in starts
    ]
    texts = []
    for line in lines:
        (tmp_path / "a.usi").write_text(line)
        for suffix in (".usi", ".csa", ".kifu"):
            convert(tmp_path / "a.usi", tmp_path / f"b{suffix}")
            texts.append((suffix, (tmp_path / f"b{suffix}").read_bytes()))
    texts.append((".ki2u", "▲７六歩 △３四歩 ▲２二角成 △同銀\nまで4手で後手の勝ち".encode()))
    accepted = 0
    for chance in cases(1500, capsys):
        suffix, text = chance.choice(texts)
        (path := tmp_path / f"c{suffix}").write_bytes(mutate(text, chance, text))
        for name, place, record in iter_records(path, skips := Skips()):
            assert kif_text(record) and csa_text(record)
            if is_trainable(name, place, record, skips):
                assert Validator("hcpe3", pytest.fail).feed(record.hcpe3()) == [record.hcpe3()]
                accepted += 1
    assert accepted > 50


@pytest.mark.slow
def test_packed_positions(exercise, tmp_path, capsys):
    moves = random_game(1, 150)
    hcps = [Board.from_usi(f"startpos moves {' '.join(moves[:n])}").hcp() for n in range(0, 150, 9)]
    hcps.append(Board(MATE_IN_3).hcp())
    files = {"a.hcpe": hcpe_records(moves[:3]), "a.hcpe3": hcpe3_game(moves[:8]) * 2}
    files["a.data"] = files["a.hcpe3"]
    accepted = [0, 0]
    for chance in cases(1500, capsys):
        try:
            board = Board.from_hcp(mutate(chance.choice(hcps), chance))
            assert Board.from_hcp(board.hcp()).sfen() == board.sfen()
            exercise(board, chance)
            hcps = [*hcps[:18], *hcps[18:][-500:], board.hcp()]
            accepted[0] += 1
        except UserError:
            pass
        name = chance.choice(list(files))
        (tmp_path / name).write_bytes(mutate(files[name], chance))
        try:
            samples = read_samples([tmp_path / name])
        except UserError:
            continue
        rows = np.arange(len(samples))
        batch = make_batch(samples, rows, hand_planes=119, mirrored=(rows % 2).astype(np.uint8))
        np.testing.assert_allclose(batch.policy.sum(axis=1), 1, atol=1e-4)
        accepted[1] += 1
    assert min(accepted) > 30


@pytest.mark.slow
def test_usi(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resources, "load_evaluator", lambda *_: FakeEvaluator(4, 2))
    monkeypatch.setattr(session, "QUIT_SECONDS", 600)
    corpus = [
        *(f"position {position}" for position in POSITIONS),
        *("go nodes 9", "go ponder btime 10 wtime 10 byoyomi 10", "go mate 5", "go infinite"),
        *("go btime 1 wtime 1 binc 5 winc 5", "ponderhit byoyomi 1", "gameover win", "isready"),
    ] * 4
    for option in OPTIONS:
        values = option.choices or {option.default, option.low, option.high, "true"}
        if option.name not in ("USI_Hash", "Leaf_Mate_Depth"):  # their extremes are only slow
            corpus += [f"setoption name {option.name} value {v}" for v in sorted(map(str, values))]
    answered = 0
    for chance in cases(12, capsys):
        lines, replies = [], []
        for line in chance.choices(corpus, k=60):
            raw = (
                mutate(line.encode(), chance, b"0123456789 -\0\xff")
                if chance.random() < 0.5
                else line.encode()
            )
            lines.append(decode_line(raw))
        defaults = Options({"USI_Hash": 8, "Leaf_Mate_Depth": 1})
        session.Session(replies.append, defaults).run(lines)
        goes = sum(line.split()[:1] == ["go"] for line in lines)
        assert sum(reply.startswith(("bestmove", "checkmate")) for reply in replies) == goes, lines
        assert [reply for reply in replies if "usi.log" in reply] == [], lines
        answered += goes
    assert answered > 24


def test_the_sanitizer_build_is_the_one_under_test_when_asked_for():
    instrumented = b"__asan_init" in Path(search_module.__file__).read_bytes()
    assert instrumented == (os.environ.get("DLSHOGI_PY_SANITIZE") == "1")
