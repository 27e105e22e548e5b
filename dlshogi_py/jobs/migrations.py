"""Brings what an earlier release stored up to today's format, in memory, as its run is opened.

No other module knows an older format of a run. Each function changes its first argument.
"""

import dataclasses
import hashlib
import mmap
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.record import UNKNOWN_RESULT
from dlshogi_py.data.samples import hashed_bytes
from dlshogi_py.engine.identity import Identity
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import MAX_INI_BYTES
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.jobs.run_folder import Stored
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes


def _identity(runs: str) -> dict[str, Any]:
    """Release 0.2 stored only a sentence."""
    found = re.match(r"backend (\S+), precision (\w+), .*\(sha256 (\w+)\)", runs)
    backend, precision, sha256 = found.groups() if found else (None, None, None)
    return dataclasses.asdict(Identity("", runs, (), sha256, None, backend, precision))


def match(stored: Stored, path: Path) -> None:
    if sprt := stored["settings"].get("sprt"):
        sprt.setdefault("normalized", False)
    for entry in stored["engines"]:
        entry.setdefault("identity", _identity(entry["runs"]))
    stored.setdefault("releases", [{"release": "0.3 or earlier", "first_game": 1}])
    # Release 0.2 kept a digest of each model's .ini, where an identity has the values.
    digests = stored.pop("ini_sha256", ())
    for spec, digest in zip(stored["settings"]["engines"], digests, strict=False):
        options = {name.lower(): value for name, value in spec["options"].items()}
        ini, now = Path(f"{options.get('dnn_model')}.ini"), None
        if not spec["program"] and ini.is_file():
            now = hashlib.sha256(read_bytes(ini, MAX_INI_BYTES)).hexdigest()
        if now != digest and any(path.parent.glob("games/*.csa")):
            raise UserError(
                f"a model's .ini has changed; put it back to go on with the games in "
                f"{path.parent}, or choose another folder"
            )


def study(stored: Stored, path: Path) -> None:
    for side in stored["sides"].values():
        side.setdefault("form", None)
        side.setdefault("on_gpu", side["backend"] in GPU_BACKENDS)
        side.setdefault(
            "simulated", (side["backend"], side["precision"]) == ("onnxruntime", "int8")
        )


def _search_options(stored: Mapping[str, object]) -> dict[str, object]:
    """A run that began before an option existed played with its default."""
    return {x.name: x.default for x in OPTIONS if x.shapes == "search"} | dict(stored)


def book(stored: Stored, path: Path) -> None:
    if stored["settings"]:
        stored["settings"] = _search_options(stored["settings"])


def selfplay(stored: Stored, path: Path, unused_by_engines: Mapping[str, object]) -> None:
    """Up to release 0.3 any move could be drawn, no search stopped early, and no .ini was read."""
    settings = stored["settings"]
    if stored["runs"]:
        stored.setdefault("identity", _identity(stored["runs"][0]))
    settings |= {"opponent": "", "opponent_targets": False} | settings
    if "cutoff" not in settings:
        settings["cutoff"], stored["defaults"] = 1, {"cutoff": 1, "reads_ini": False}
        if settings["engine"]:  # these never reached a teacher, and are now refused
            settings |= {x: unused_by_engines[x] for x in unused_by_engines if x in settings}
            settings["options"], stored["defaults"] = None, {}
    if "early_stop" not in settings:
        settings["early_stop"] = unused_by_engines["early_stop"] if settings["engine"] else 0
        stored.setdefault("defaults", {})["early_stop"] = settings["early_stop"]
    if settings.get("options"):
        settings["options"] = _search_options(settings["options"])


def relabelling(
    stored: Stored, path: Path, part: Path, games: Callable[[int], Iterator[bytes]]
) -> None:
    """Release 0.3 wrote unknown results as draws. `games` reads so many chunks of the input."""
    settings, written = stored["settings"], stored["written"]
    if "marks_scale" in settings:
        return
    settings |= {"marks_scale": False} | ({"precision": "auto"} if settings["engine"] else {})
    old_crc = crc = 0
    for game in games(written.get("chunks", 0)):
        old_crc = zlib.crc32(game[:34] + bytes([game[34] & ~UNKNOWN_RESULT]) + game[35:], old_crc)
        crc = zlib.crc32(game, crc)
    # If the input has changed, or the output is gone, the run itself will find that out.
    if (
        crc != old_crc == written["input_crc"]
        and part.exists()
        and 0 < written["size"] <= part.stat().st_size
    ):
        with part.open("r+b") as stream, mmap.mmap(stream.fileno(), written["size"]) as output:
            _copy_results(games(written["chunks"]), output)
        written["input_crc"] = crc


def _copy_results(games: Iterator[bytes], output: mmap.mmap) -> None:
    at = 0
    for game in games:
        if output[at : at + 32] == game[:32]:  # else it had no move, and got none
            output[at + 34], plies = game[34], struct.unpack_from("<H", output, at + 32)[0]
            at += 36
            for _ in range(plies):
                at += 6 + 4 * struct.unpack_from("<H", output, at + 4)[0]


def loop(stored: Stored, path: Path) -> None:
    """Up to release 0.3 a generation's gate also gave its rating, and only the sums were kept."""
    rows, gains = stored["rows"], {}
    for row in rows[1:]:
        opponent = rows[row["against"]]
        error = abs(row["elo_error"] ** 2 - opponent["elo_error"] ** 2) ** 0.5
        gain = {"elo": row["elo"] - opponent["elo"], "elo_error": error, "match": "gate"}
        gains[str(row["generation"])] = gain
    stored.setdefault("gains", gains)
    stored.setdefault("gated", {})


def training(stored: Stored, path: Path, dataset: Dataset, defaults: Mapping[str, object]) -> None:
    """`defaults` are the settings of a run that names none."""
    checkpoint, settings = stored["checkpoint"], stored["settings"]
    state = checkpoint.training
    settings |= {x: defaults[x] for x in defaults if x not in settings}
    state.setdefault("tests_apart", False)  # it goes on with the samples that it began with
    if checkpoint.version == 1:
        same_data = settings["data"] == _digest_of_version_1(dataset)
        settings |= {"network": checkpoint.network.shape.name, "data": dataset.digest * same_data}
        state["steps"] = -(-(settings["samples"] or len(dataset)) // settings["batch_size"])
    # Release 0.2 had no best.pt, and could not train a run further.
    missing = {"best": {}, "test": {}, "warm_up_steps": settings["warm_up"] * state["steps"]}
    state |= missing | state


def _digest_of_version_1(dataset: Dataset) -> str:
    """It hashed the samples of all the files as one array."""
    digest, offset = hashlib.sha256(), 0
    for part in dataset.samples:
        for start in range(0, len(part), 1 << 16):
            positions = part.positions[start : start + (1 << 16)].copy()
            positions["first"] += offset
            digest.update(hashed_bytes(positions))
        offset += len(part.candidates)
    for part in dataset.samples:
        digest.update(part.candidates.view("u1").data)
    return digest.hexdigest()
