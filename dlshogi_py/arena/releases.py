"""Which release played which games of a match. A new one may referee and search differently."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

from dlshogi_py import __version__
from dlshogi_py.run_folder import stored_as


class Release(TypedDict):
    release: str
    first_game: int


def stored_releases(stored: Mapping[str, Any], path: Path) -> list[Release]:
    """Of a match that has games. Up to release 0.3, its file did not say who played them."""
    unknown = [{"release": "0.3 or earlier", "first_game": 1}]
    return stored_as(list[Release], stored.get("releases") or unknown, path)


def with_this_release(releases: Sequence[Release], next_game: int) -> list[Release]:
    if releases and releases[-1]["release"] == __version__:
        return list(releases)
    return [*releases, Release(release=__version__, first_game=next_game)]


def release_changes(releases: Sequence[Release]) -> list[str]:
    return [
        f"the release changed at game {now['first_game']}, "
        f"from {before['release']} to {now['release']}"
        for before, now in pairwise(releases)
    ]
