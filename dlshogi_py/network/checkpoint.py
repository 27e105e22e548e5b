"""Checkpoint files: versioned, written whole, and read without running pickled code."""

import io
import math
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch

from dlshogi_py.network.names import ATTENTION_FAMILIES, Shape, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.rules.planes import KNOWN_HAND_PLANES
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import unreadable, write_whole

FORMAT = "dlshogi-py checkpoint"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    network: PolicyValueNetwork
    training: dict[str, Any]  # what the trainer needs to go on
    # After quantisation-aware training, the range of each input of a block's convolutions.
    ranges: tuple[float, ...] = ()
    symmetric: bool = False  # whether it trains for that form of INT8, as release 0.3 did
    version: int = FORMAT_VERSION  # of the file that it was read from


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "network": checkpoint.network.shape.name,
        "hand_planes": checkpoint.network.hand_planes,
        "model": checkpoint.network.state_dict(),
        "ranges": list(checkpoint.ranges),
        **({"symmetric": checkpoint.symmetric} if checkpoint.ranges else {}),
        "training": checkpoint.training,
    }
    # Writing to the file itself, torch reports a full disk as an internal error.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_whole(path, buffer.getvalue())


def save_untrained(path: Path, name: str) -> Path:
    """For trying or timing a back end: an untrained network is as quick as a trained one."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        save_checkpoint(path, Checkpoint(PolicyValueNetwork(parse_name(name)), {}))
    return path


def build_network(
    shape: Shape, hand_planes: int, weights: Mapping[str, torch.Tensor]
) -> PolicyValueNetwork:
    """Raises ValueError or RuntimeError if they do not fit together."""
    if hand_planes not in KNOWN_HAND_PLANES:
        raise ValueError("unknown input planes")
    with torch.random.fork_rng([]):
        network = PolicyValueNetwork(shape, hand_planes)
    own = network.state_dict()
    wrong = sorted(own.keys() ^ weights.keys())
    if wrong := [key for key in wrong if not key.endswith("num_batches_tracked")]:
        raise ValueError(f"{wrong[0]} is missing, or is not a weight of {shape.name}")
    for key, tensor in own.items():
        if tensor.ndim and weights[key].shape != tensor.shape:
            sizes = list(weights[key].shape), list(tensor.shape)
            raise ValueError(f"{key} is {sizes[0]}, but in {shape.name} it is {sizes[1]}")
        if key.endswith("_index_flat") and not torch.equal(weights[key], tensor):
            raise ValueError(f"{key} is not the index of the squares' offsets")
    network.load_state_dict(dict(weights))
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise ValueError("a weight is not a finite number")
    return network


def is_ours(content: object) -> bool:
    return isinstance(content, dict) and content.get("format") == FORMAT


def load_checkpoint(path: Path) -> Checkpoint:
    return parse_checkpoint(path, read_saved(path))


def parse_checkpoint(path: Path, content: Any) -> Checkpoint:
    if not is_ours(content):
        raise UserError(
            f"{path} is not a checkpoint written by `dlshogi-py train`; "
            "`dlshogi-py export` turns dlshogi's into ONNX"
        )
    version = content.get("format_version")
    if version not in (1, FORMAT_VERSION):
        raise UserError(f"{path} has format version {version}; upgrade dlshogi-py")
    try:
        shape = parse_name(content["network"])
        network = build_network(shape, content["hand_planes"], content["model"])
        ranges = tuple(map(float, content.get("ranges", ())))
        count = 0 if shape.family in ATTENTION_FAMILIES else 2 * shape.blocks
        if len(ranges) not in (0, count) or not all(0 < x < math.inf for x in ranges):
            raise ValueError("its INT8 ranges do not fit the network")
        symmetric = bool(ranges) and bool(content.get("symmetric", True))
        return Checkpoint(network, dict(content["training"]), ranges, symmetric, version)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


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
    """Any file that torch saved, without running any code that it names."""
    try:
        with path.open("rb") as stream:
            try:
                return _load(stream)
            except Exception as error:  # zipfile and torch raise many types for a damaged file
                raise UserError(f"{path} is damaged, or is not a checkpoint") from error
    except OSError as error:
        raise unreadable(path, error) from error
