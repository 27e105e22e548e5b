"""Opens any file of weights: our checkpoints, and dlshogi's .pth, .ckpt and .npz."""

import dataclasses
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlshogi_py import bundled
from dlshogi_py.network import dlshogi_keys as keys
from dlshogi_py.network import recognition
from dlshogi_py.network.checkpoint import (
    Checkpoint,
    build_network,
    is_ours,
    parse_checkpoint,
    read_saved,
)
from dlshogi_py.network.names import LEGACY_NAMES, MAX_PARAMETERS, NAME, Shape, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.util.errors import UserError, first_line

Weights = dict[str, torch.Tensor]
_WRAPPERS = re.compile(r"^(?:(?:module|_orig_mod)\.)+")
_MATRICES = {"qkv_gate": 4, "proj": 1, "ffn_in": 2, "ffn_out": 1}  # in each layer of an exp__by


def open_weights(path: Path, name: str | None = None, *, averaged: bool = False) -> Checkpoint:
    """`name` is checked against the file, and says what its weights leave open."""
    path = path / "last.pt" if path.is_dir() else path
    wanted = None if name is None else parse_name(name)
    bundled.check_present(path)
    content = _content(path)
    if is_ours(content):
        if averaged:
            raise UserError(f"{path} holds one set of weights; leave out --averaged")
        checkpoint = parse_checkpoint(path, content)
    else:
        try:
            weights, saved_name = _weights_in(content, averaged)
            checkpoint = Checkpoint(_network_of(weights, name, saved_name, path), {})
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
            raise UserError(f"{path} is not one of dlshogi's networks: {cause}") from error
    shape = checkpoint.network.shape
    if wanted is not None and name in LEGACY_NAMES:  # they name a layout, whatever its width
        wanted = dataclasses.replace(wanted, channels=shape.channels, value_units=shape.value_units)
    if wanted not in (None, shape):
        advice = bundled.upgrade_advice([shape.name] * (path == bundled.WEIGHTS))
        raise UserError(f"{path} holds {shape.name}, not {name}{advice}")
    return checkpoint


def _content(path: Path) -> object:
    try:
        return _read_npz(path) or read_saved(path)
    except UserError:
        if path.suffix.lower() == ".onnx" and path.is_file():
            raise UserError(
                f"{path}: an ONNX model cannot be trained or exported; give the .pt, .pth, .ckpt "
                "or .npz that it came from"
            ) from None
        raise


def _read_npz(path: Path) -> Weights | None:
    """dlshogi often saves these without an extension."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    if not members or not all(member.filename.endswith(".npy") for member in members):
        return None
    if sum(member.file_size for member in members) > 8 * MAX_PARAMETERS:
        raise UserError(f"{path} exceeds the limit of {MAX_PARAMETERS:,} parameters")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return {keys.from_npz_key(key): torch.tensor(array) for key, array in arrays.items()}
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def _weights_in(content: Any, averaged: bool) -> tuple[Weights, str | None]:
    name, prefix = None, ""
    if "state_dict" in content:  # Lightning's
        weights, prefix = content["state_dict"], "ema_model." if averaged else "model."
        settings = content.get("hyper_parameters")
        name = settings.get("network") if isinstance(settings, Mapping) else None
    elif "model" in content:
        weights = content.get("swa_model", {}) if averaged else content["model"]
    else:
        weights = {} if averaged and "n_averaged" not in content else content
    chosen = {
        _WRAPPERS.sub("", key.removeprefix(prefix)): tensor
        for key, tensor in weights.items()
        if key.startswith(prefix) and "_aux" not in key and not key.endswith("n_averaged")
    }
    if averaged and not chosen:
        raise UserError("it has no second, averaged set of weights; leave out --averaged")
    return chosen, name if isinstance(name, str) and NAME.fullmatch(name) else None


def _network_of(
    weights: Weights, name: str | None, saved_name: str | None, path: Path
) -> PolicyValueNetwork:
    legacy, wide = "l22.weight" in weights, "l22_v.bias" in weights
    if legacy:
        ours = {theirs: own for own, theirs in keys.legacy_layers(wide=wide).items()}
        weights = {keys.renamed(key, ours): tensor for key, tensor in weights.items()}
    shape = recognition.shape_of(weights)
    if wide:
        shape = dataclasses.replace(shape, family="wideresnet")
    elif legacy:
        shape = dataclasses.replace(shape, activation="swish")
    else:
        told = recognition.completed(shape, name, saved_name, path.name)
        if name and name not in LEGACY_NAMES and _size(parse_name(name)) != _size(told):
            # The name will be refused, and the refusal should give the file's own activation.
            with suppress(UserError):
                told = recognition.completed(shape, None, saved_name, path.name)
        shape = told
    if shape.family == "exp__by":
        weights = _with_split_matrices(weights)
    network = build_network(parse_name(shape.name), weights["l1_2.weight"].shape[1], weights)
    if not legacy and saved_name is None and path != bundled.WEIGHTS:
        recognition.check_activation(network)
    return network


def _size(shape: Shape) -> tuple[int, int, int]:
    return shape.blocks, shape.channels, shape.value_units


def _with_split_matrices(weights: Weights) -> Weights:
    """Early files of exp__by hold each layer as one 1x1 convolution. dlshogi still reads them."""
    split: Weights = {}
    for key, tensor in weights.items():
        layer, _, part = key.rpartition(".")
        if part == "weight" and (count := _MATRICES.get(layer.rpartition(".")[2])):
            matrices = tensor.flatten(1).chunk(count)
            split |= {f"{layer}.weights.{index}": x for index, x in enumerate(matrices)}
        else:
            split[key] = tensor
    return split


def as_npz(network: PolicyValueNetwork, name: str | None) -> tuple[bytes, str]:
    """The file that dlshogi's tools read, and the name that they need with it."""
    shape, layers = network.shape, dict[str, str]()
    if shape.family == "wideresnet":
        if shape != parse_name("wideresnet10"):
            raise UserError(f"dlshogi has no {shape.name}, only wideresnet10")
        name = "wideresnet10"
    if name in LEGACY_NAMES:
        layers = keys.legacy_layers(wide=name == "wideresnet10")
    arrays: dict[str, Any] = {
        keys.to_npz_key(keys.renamed(key, layers)): tensor.contiguous().numpy()
        for key, tensor in network.state_dict().items()
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue(), name if name in LEGACY_NAMES else shape.name
