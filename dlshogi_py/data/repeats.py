"""Finds the samples of games that must not be learnt: repeated records, and test games."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dlshogi_py.data.samples import FIRST_OF_GAME, FROM_RECORD, FROM_REVIEW, Samples

Indices = NDArray[np.int64]  # of samples, through all the parts
_CHUNK = 1 << 20  # samples; far more than any game has
_OPENING = 40  # samples at the start of a game, which other games may well share
_ODD = np.array(
    [0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93], "u8"
)


def _hashes(positions: NDArray[np.void]) -> NDArray[np.uint64]:
    words = np.ascontiguousarray(positions["hcp"]).view("<u8") * _ODD
    words = (words ^ words >> np.uint64(32)) * _ODD
    return np.asarray((words ^ words >> np.uint64(29)).sum(axis=1, dtype=np.uint64))


def _whole_games(parts: Sequence[Samples]) -> Iterator[tuple[int, Samples, Indices, Indices]]:
    """Chunks, each after the index of its first sample, and with its games' starts and lengths."""
    offset = 0
    for part in parts:
        at = 0
        while at < len(part):
            chunk = part.positions[at : at + _CHUNK]
            starts = np.r_[0, 1 + np.flatnonzero(chunk["marks"][1:] & FIRST_OF_GAME)]
            if at + len(chunk) < len(part) and len(starts) > 1:
                chunk, starts = chunk[: starts[-1]], starts[:-1]
            yield (
                offset + at,
                Samples(chunk, part.candidates),
                starts,
                np.diff(starts, append=len(chunk)),
            )
            at += len(chunk)
        offset += len(part)


def _samples_of(starts: Indices, lengths: Indices) -> Indices:
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def repeated_games(parts: Sequence[Samples]) -> tuple[int, Indices]:
    """The count and samples of records with the moves of another. A review gives way to its game.

    A repeat in a training file is none: it has labels of its own.
    """
    rows = [np.empty((0, 4), np.int64)]
    for offset, chunk, starts, lengths in _whole_games(parts):
        marks = chunk.positions["marks"][starts]
        if (is_record := marks & FROM_RECORD > 0).any():
            last_moves = chunk.candidates["move"][chunk.positions["first"][starts + lengths - 1]]
            keys = (np.add.reduceat(_hashes(chunk.positions), starts) + last_moves).view(np.int64)
            rows.append(np.c_[marks & FROM_REVIEW, keys, offset + starts, lengths][is_record])
    games = np.concatenate(rows)
    games = games[np.argsort(games[:, 0], kind="stable")]
    repeats = np.delete(games, np.unique(games[:, 1], return_index=True)[1], axis=0)
    return len(repeats), _samples_of(repeats[:, 2], repeats[:, 3])


def games_among(parts: Sequence[Samples], tests: Sequence[Samples]) -> tuple[int, Indices]:
    """The count and samples of games whose last position, or one past the opening, is a test's."""
    known = np.unique(np.concatenate([_hashes(x.positions) for _, x, _, _ in _whole_games(tests)]))
    count, found = 0, [np.empty(0, np.int64)]
    for offset, chunk, starts, lengths in _whole_games(parts):
        hashes = _hashes(chunk.positions)
        shared = known[np.searchsorted(known, hashes) % len(known)] == hashes
        own_from = np.repeat(starts + np.minimum(lengths - 1, _OPENING), lengths)
        hit = np.logical_or.reduceat(shared & (np.arange(len(chunk)) >= own_from), starts)
        count += int(hit.sum())
        found.append(_samples_of(offset + starts[hit], lengths[hit]))
    return count, np.concatenate(found)
