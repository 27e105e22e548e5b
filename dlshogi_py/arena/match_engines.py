"""The engines in a match's `match.json`, and the check that the same ones go on playing."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match_play import model_of
from dlshogi_py.engine.identity import Identity
from dlshogi_py.engine.options import MAX_INI_BYTES
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes
from dlshogi_py.run_folder import stored_as
from dlshogi_py.usi_client.spec import EngineSpec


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


def identities_of(entries: Sequence[Mapping[str, Any]], path: Path) -> list[Identity]:
    """Of the entries that were read from `path`."""
    return [
        stored_as(Identity, entry["identity"], path)
        if "identity" in entry
        else Identity.from_release_0_2(entry["runs"])
        for entry in entries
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


def check_ini_files_of_0_2(
    stored: Mapping[str, Any], specs: Sequence[EngineSpec], folder: Path
) -> None:
    """Release 0.2 kept a digest of each .ini file, where an identity has the values."""
    if "ini_sha256" in stored and stored["ini_sha256"] != [_ini_digest(x) for x in specs]:
        raise changed_engine("a model's .ini has changed", folder)


def _ini_digest(engine: EngineSpec) -> str | None:
    model = model_of(engine)
    if model is None or not (ini := Path(f"{model}.ini")).is_file():
        return None
    return hashlib.sha256(read_bytes(ini, MAX_INI_BYTES)).hexdigest()
