"""Slow, obvious references for `convert`'s work on positions. They read files with cshogi."""

import math
import random
import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import cshogi
import numpy as np
from support.games import START, hcp_of, move16

SCALE, UNKNOWN, MARK = 756.0864962951762, 0x20, 0x80


class Ply(NamedTuple):
    hcp: bytes
    move: int
    score: int
    visits: tuple  # of pairs
    result: int
    opponent: int
    number: int  # counted from its game's start

    @property
    def labels(self):
        return self[:-1]

    @property
    def policy(self):
        return {move: n / sum(n for _, n in self.visits) for move, n in self.visits}


def plies_in(*paths):
    """Of hcpe3 files."""
    content, at, found = b"".join(Path(path).read_bytes() for path in paths), 0, []
    while at < len(content):
        hcp, length, result, opponent = struct.unpack_from("<32sHBB", content, at)
        at, board = at + 36, cshogi.Board()
        board.set_hcp(np.frombuffer(hcp, np.uint8).copy())
        for number in range(1, length + 1):
            move, score, count = struct.unpack_from("<HhH", content, at)
            visits = tuple(struct.iter_unpack("<HH", content[at + 6 : (at := at + 6 + 4 * count)]))
            found.append(Ply(hcp_of(board), move, score, visits, result, opponent, number))
            board.push_move16(move)
    return found


def records_in(path, size):
    content = Path(path).read_bytes()
    assert len(content) % size == 0
    return [content[at : at + size] for at in range(0, len(content), size)]


def varied_games(count, seed=0, plies=12, opponent=0):
    """hcpe3 games that share openings, with labels of every kind. No position recurs in one."""
    chance, games = random.Random(seed), []
    for _ in range(count):
        board = cshogi.Board(START)
        result = chance.choice((1, 1, 1, 2, 2, 9, 0, 4, UNKNOWN))
        game = hcp_of(board) + struct.pack("<HBB", plies, result, opponent)
        for ply in range(plies):
            legal = sorted(map(cshogi.move_to_usi, board.legal_moves))
            pushes = [x for x in legal if board.piece_type(cshogi.move_from(move16(board, x))) == 1]
            played = chance.choice(pushes[: 2 + ply])
            listed = sorted({played, *chance.sample(legal, chance.randrange(4))})
            listed *= chance.random() < 0.85
            score = chance.choice((0, 30_000, *[chance.randrange(-900, 900)] * 10))
            game += struct.pack("<HhH", move16(board, played), score, len(listed))
            for move in listed:
                game += struct.pack("<HH", move16(board, move), chance.randrange(20, 100))
            board.push_usi(played)
        games.append(game)
    return games


def averages(plies):
    """For each position, in the order of first sight: its policy, win rate and result."""
    groups = {}
    for ply in plies:
        groups.setdefault(ply.hcp, []).append(ply)
    found = {}
    for hcp, group in groups.items():
        group, policy = [x for x in group if x.visits] or group, Counter()
        for ply in group:
            policy.update({move: share / len(group) for move, share in ply.policy.items()})
        rates = [win_rate(x.score) for x in group if x.score]
        results = {x.result & 3 for x in group if x.result != UNKNOWN}
        rate = sum(rates) / len(rates) if rates else None
        found[hcp] = dict(policy), rate, results.pop() if len(results) == 1 else None
    return found


def win_rate(score, scale=SCALE):
    return 1 / (1 + math.exp(-score / scale))


def pack_game(moves, sfen=START, *, scores=None, result=1, reason=0):
    """As YaneuraOu's GenSfen writes it."""
    board = cshogi.Board(sfen)
    game = b"\1" if sfen == START else b"\0" + hcp_of(board) + struct.pack("<H", board.move_number)
    for ply, usi in enumerate(moves):
        game += struct.pack("<Hh", move16(board, usi), scores[ply] if scores else 100)
        board.push_usi(usi)
    return game + struct.pack("<HB", result * 0x81, reason)


def cache_file(positions):
    """As dlshogi's trainer writes it, from each one's hcp, sums of labels, count and moves."""
    bodies = [
        struct.pack("<32sffi", *head) + b"".join(struct.pack("<H2xf", *x) for x in moves.items())
        for *head, moves in positions
    ]
    starts = np.cumsum([8 + 8 * len(bodies), *map(len, bodies)])[:-1]
    return struct.pack(f"<{1 + len(bodies)}Q", len(bodies), *starts) + b"".join(bodies)
