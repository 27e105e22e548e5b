"""Reads a file that torch saved, without running any code that it names."""

import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch

from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import unreadable


class _Inert:
    """Stands in for the objects that other trainers save beside their weights."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _stand_in(name: str) -> tuple[Any, str]:
    # torch keeps one name for each class, and fills only plain dictionaries.
    members: dict[str, object] = {"__new__": lambda *_: OrderedDict()}
    return type("StandIn", (_Inert,), members if name.lower().endswith("dict") else {}), name


def _load(stream: BinaryIO) -> object:
    unknown: list[str] = []
    if stream.read(2) == b"PK":
        with zipfile.ZipFile(stream) as archive:  # torch writes checksums but does not verify them
            if archive.testzip() is not None:
                raise ValueError("a checksum is wrong")
        stream.seek(0)
        unknown = torch.serialization.get_unsafe_globals_in_checkpoint(stream)
    stream.seek(0)
    with (
        warnings.catch_warnings(action="ignore"),
        torch.serialization.safe_globals([_stand_in(name) for name in unknown]),
    ):
        return torch.load(stream, map_location="cpu", weights_only=True)


def read_saved(path: Path) -> object:
    try:
        with path.open("rb") as stream:
            try:
                return _load(stream)
            except Exception as error:  # zipfile and torch raise many types for a damaged file
                raise UserError(f"{path} is damaged, or is not a checkpoint") from error
    except OSError as error:
        raise unreadable(path, error) from error
