"""The INT8 model and its .ini in a study's folder. A user's files of those names are never lost."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import onnx

from dlshogi_py.calibration.pipeline import CalibrationSettings, quantize
from dlshogi_py.engine.options.values import MAX_INI_BYTES, read_option_file
from dlshogi_py.jobs.run_folder import in_the_way
from dlshogi_py.onnx_model.model import Model, load_model
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes, write_whole
from dlshogi_py.util.notes import reporting

INT8_FILE = "model.int8.onnx"


def _calibration(proto: onnx.ModelProto) -> dict[str, Any]:
    return {key: value for key, value in record_of(proto).items() if key != "made_by"}


def _calibration_in(path: Path) -> dict[str, Any]:
    with suppress(UserError):
        return _calibration(load_model(path).proto)
    return {}


@contextmanager
def int8_model(source: Model, path: Path, settings: CalibrationSettings) -> Iterator[Model]:
    """Calibrate `source` into `path`, which is deleted again if the block fails.

    A file that is there already stays as it is. It is used if it is this same calibration, as
    after a study that was killed, and refused otherwise.
    """
    if path.exists():
        found = _calibration_in(path)
        if found.get("source_sha256") != source.sha256:  # known without the slow calibration
            raise in_the_way(path)
        if found != _calibration(quantize(source, settings)):
            raise in_the_way(path)
        yield load_model(path)
        return
    proto = quantize(source, settings)
    write_whole(path, content := proto.SerializeToString())
    try:
        yield Model(path, proto, hashlib.sha256(content).hexdigest())
    except BaseException:
        with suppress(OSError):
            if path.read_bytes() == content:
                path.unlink()
        raise


def read_ini(model: Path) -> bytes | None:
    """The content of a model's .ini. A bad line is refused, as it would be by the matches."""

    def refuse(line: str) -> None:
        if line.startswith("error: "):
            raise UserError(line.removeprefix("error: "))

    if not (ini := Path(f"{model}.ini")).is_file():
        return None
    with reporting(notify=refuse):
        list(read_option_file(ini))
    return read_bytes(ini, MAX_INI_BYTES)


def share_ini(model: Path, folder: Path, written: str | None) -> str | None:
    """FP16 reads the model's .ini and INT8 a copy, so bring the copy up to date.

    `written` is the SHA-256 of the copy that this study last wrote, since no other file may be
    replaced. Returns its new value.
    """
    wanted, copy = read_ini(model), folder / f"{INT8_FILE}.ini"
    found = read_bytes(copy, MAX_INI_BYTES) if copy.exists() else None
    if wanted == found:
        return written
    if any(folder.glob("equal_*/games/*.csa")):
        raise UserError(
            f"{model}.ini has changed since the games in {folder} were played, or its copy there "
            "has; put it back to go on with them, or choose another folder"
        )
    if found is not None and hashlib.sha256(found).hexdigest() != written:
        raise in_the_way(copy)
    if wanted is None:
        copy.unlink()
        return None
    write_whole(copy, wanted)
    return hashlib.sha256(wanted).hexdigest()


def refuse_another_ini(model: Path, folder: Path) -> None:
    """For a new study, ahead of its slow measurements."""
    copy = folder / f"{INT8_FILE}.ini"
    if copy.exists() and read_bytes(copy, MAX_INI_BYTES) != read_ini(model):
        raise in_the_way(copy)
