"""Who plays a match's games: its engines, which must stay the same, and this program's releases."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

from dlshogi_py import __version__
from dlshogi_py.engine.identity import Identity
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError


def engine_entries(engines: Sequence[Identity]) -> list[dict[str, Any]]:
    alike = engines[0].name == engines[1].name
    return [
        {
            "name": f"{engine.name} ({number})" if alike else engine.name,
            "runs": engine.runs,
            "identity": dataclasses.asdict(engine) | {"notes": list(engine.notes)},
        }
        for number, engine in enumerate(engines, 1)
    ]


def on_stored_back_end(spec: EngineSpec, now: Identity, earlier: Identity) -> EngineSpec:
    """With what `spec` leaves to `auto` set as it was `earlier`, where it is not so `now`."""
    if now.model_change(earlier) or not now.change(earlier):
        return spec
    stored = {"Backend": earlier.backend, "Precision": earlier.precision}
    return spec.with_options(
        {
            name: value
            for name, value in stored.items()
            if value and (spec.option(name) or "auto").lower() == "auto"
        }
    )


def changed_engine(change: str, folder: Path) -> UserError:
    return UserError(
        f"{change}; put it back to go on with the games in {folder}, or choose another folder"
    )


class Release(TypedDict):
    release: str
    first_game: int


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
