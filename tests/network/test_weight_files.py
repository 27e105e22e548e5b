import argparse
import gzip
import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from support.attention import VECTORS
from support.networks import same_weights, tiny_network
from support.refusals import refused

from dlshogi_py import export
from dlshogi_py.network import dlshogi_keys
from dlshogi_py.network.folding import folded
from dlshogi_py.network.names import ATTENTION_FAMILIES, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.network.weight_files import as_npz, open_weights
from dlshogi_py.onnx_model.reference import open_session

SETS = [
    "resnet2x16_fcl8_swish.pth:model",
    "resnet2x16_fcl8_swish.pth:swa_model",
    "resnet2x16_fcl8_swish.npz",
    "senet1x8_fcl4_reduction2_relu.npz",
    "narrow_resnet10_swish.npz",
    "narrow_wideresnet10.npz",
    "nyugyoku_resnet1x8_fcl4_relu.npz",
]
# Exporting takes seconds, so only these go that far. training/ exports attention networks.
EXPORTED = [SETS[1], SETS[3], SETS[5]]
ATTENTION_SETS = [f"{name}.npz" for name in VECTORS]


def bits(text, count):
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), bitorder="little")[:count]


def folder_of(test_data, file):
    return test_data / "vectors" / ("attention" if file in ATTENTION_SETS else "models")


@pytest.mark.parametrize("key", SETS + ATTENTION_SETS)
@pytest.mark.slow
def test_each_of_dlshogis_weight_sets_gives_its_outputs(test_data, tmp_path, key):
    vectors, folder = test_data / "vectors", folder_of(test_data, key)
    expected = json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))
    assert sorted(expected["weights"]) in (sorted(SETS), sorted(ATTENTION_SETS))
    lines = gzip.decompress((vectors / "positions.jsonl.gz").read_bytes()).splitlines()
    positions = [json.loads(lines[number]) for number in expected["position_ids"]]
    wanted, (file, _, part) = expected["weights"][key], key.partition(":")
    name, averaged = wanted["network"], part == "swa_model"

    field, planes = ("input2_nyugyoku", 119) if "nyugyoku" in key else ("input2", 57)
    input1 = np.float32([bits(x["input1"], 62 * 81) for x in positions]).reshape(-1, 62, 9, 9)
    input2 = np.float32([bits(x[field], planes) for x in positions])[:, :, None, None]
    feed = {"input1": input1, "input2": np.tile(input2, (9, 9))}
    if key in EXPORTED:
        export(folder / file, tmp_path / "m.onnx", network=name, averaged=averaged)
        policy, value = open_session(onnx.load(tmp_path / "m.onnx"), threads=1).run(None, feed)
    else:
        network = folded(open_weights(folder / file, name, averaged=averaged).network)
        logits, value = network(*map(torch.from_numpy, feed.values()))
        policy, value = logits.numpy(), value.sigmoid().numpy()
    np.testing.assert_allclose(value[:, 0], wanted["value"], atol=1e-4, rtol=0)
    for row, position, logits in zip(policy, positions, wanted["legal_logits"], strict=True):
        np.testing.assert_allclose(
            row[[m[1] for m in position["moves"]]], logits, atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("file", [name for name in SETS + ATTENTION_SETS if name.endswith(".npz")])
@pytest.mark.slow
def test_an_npz_is_written_back_as_dlshogi_wrote_it(test_data, tmp_path, file):
    source = folder_of(test_data, file) / file
    name = file[len("narrow_") : -len(".npz")] if file.startswith("narrow") else None
    network = open_weights(source).network
    if name == "wideresnet10":  # dlshogi has only the full width, so only the keys can be compared
        network = PolicyValueNetwork(parse_name(name))
    (tmp_path / "a.npz").write_bytes(as_npz(network, name)[0])
    with np.load(source) as theirs, np.load(tmp_path / "a.npz") as ours:
        assert sorted(ours) == sorted(theirs)
        assert name == "wideresnet10" or all(np.array_equal(ours[k], theirs[k]) for k in theirs)


@pytest.mark.parametrize("name", ["resnet10_swish", "wideresnet10", "senet10_swish"])
def test_full_size_keys_and_shapes_are_dlshogis(test_data, name):
    shapes = gzip.decompress((test_data / "vectors/models/state_dict_shapes.json.gz").read_bytes())
    with torch.device("meta"):
        weights = PolicyValueNetwork(parse_name(name)).state_dict()
    layers = {} if "senet" in name else dlshogi_keys.legacy_layers(wide="wide" in name)
    ours = {dlshogi_keys.renamed(key, layers): list(x.shape) for key, x in weights.items()}
    assert ours == dict(json.loads(shapes)[name])


class AttributeDict(dict):
    """Lightning keeps its settings in such a class."""


def touch(path):
    path.touch()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return touch, (self.path,)


def test_a_lightning_checkpoint_opens_without_running_its_objects(tmp_path):
    network, averaged = tiny_network("senet1x8_fcl4_swish"), tiny_network("senet1x8_fcl4_swish")
    averaged.policy_bias.bias.data += 1
    weights = {f"model._orig_mod.{key}": x for key, x in network.state_dict().items()}
    weights |= {f"ema_model.module.{key}": x for key, x in averaged.state_dict().items()}
    content = {
        "state_dict": weights | {"ema_model.n_averaged": torch.tensor(3)},
        "hyper_parameters": AttributeDict(network="senet1x8_fcl4_swish"),
        "callbacks": [argparse.Namespace(a=np.float64(1)), Path("x"), Trap(tmp_path / "ran")],
    }
    torch.save(content, tmp_path / "last.ckpt")
    loaded = open_weights(tmp_path / "last.ckpt").network
    assert loaded.shape == network.shape and same_weights(loaded, network)
    assert same_weights(open_weights(tmp_path / "last.ckpt", averaged=True).network, averaged)
    assert os.listdir(tmp_path) == ["last.ckpt"]  # noqa: PTH208


def test_the_activation_is_never_guessed(tmp_path):
    network = tiny_network("resnet1x4_fcl4_swish")
    for name in ("model-001", "model_resnet1x4_fcl4_swish-001"):
        (tmp_path / name).write_bytes(as_npz(network, None)[0])
    with refused("give --network resnet1x4_fcl4_relu or resnet1x4_fcl4_swish"):
        open_weights(tmp_path / "model-001")
    with refused("holds resnet1x4_fcl4_swish, not resnet2x4_swish"):
        open_weights(tmp_path / "model-001", "resnet2x4_swish")
    with refused("holds resnet1x4_fcl4_swish, not resnet2x4_relu"):
        open_weights(tmp_path / name, "resnet2x4_relu")
    assert open_weights(tmp_path / "model-001", network.shape.name).network.shape == network.shape
    assert open_weights(tmp_path / name).network.shape == network.shape


def test_files_that_are_not_dlshogis_networks(tmp_path):
    path, weights = tmp_path / "a.pth", tiny_network().state_dict()
    for content, cause in (
        ({"optimizer_state_dict": {}}, "it has no 'l1_2.weight'"),
        ([1, 2], "not one of dlshogi's networks"),
        (
            {"model": weights | {"mhsa.qkv": torch.ones(1)}},
            "mhsa.qkv is missing, or is not a weight",
        ),
        ({"model": weights | {"norm1.bias": torch.full((4,), torch.nan)}}, "not a finite number"),
    ):
        torch.save(content, path)
        with refused(cause):
            open_weights(path, "resnet1x4_fcl4")
    with refused("no second, averaged set"):
        open_weights(path, averaged=True)
    np.savez(tmp_path / "a.npz", a=np.array([Trap(tmp_path / "ran")], object))
    with refused("is damaged"):
        open_weights(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ATTENTION_FAMILIES)
@pytest.mark.slow
def test_each_attention_family_reads_back_from_each_kind_of_file(tmp_path, family):
    name = f"{family}{2 if family == 'exp__by' else 10}x16_fcl4_swish"
    network = tiny_network(name)
    (tmp_path / "a.npz").write_bytes(as_npz(network, None)[0])
    torch.save({"model": network.state_dict()}, tmp_path / "a.pth")
    lightning = {f"model.{key}": value for key, value in network.state_dict().items()}
    torch.save(
        {"state_dict": lightning, "hyper_parameters": {"network": name}}, tmp_path / "a.ckpt"
    )
    for file, given in (("a.npz", name), ("a.pth", name), ("a.ckpt", None)):
        opened = open_weights(tmp_path / file, given).network
        assert opened.shape == network.shape and same_weights(opened, network)
    with refused("give .*--network"):
        open_weights(tmp_path / "a.pth")


def test_a_name_with_no_activation_does_not_overrule_a_file_that_says_swish(tmp_path):
    path = tmp_path / "resnet1x4_fcl4_swish.npz"
    path.write_bytes(as_npz(tiny_network(path.stem), None)[0])
    with refused("resnet1x4_fcl4 means ReLU, but the file's name says swish"):
        open_weights(path, "resnet1x4_fcl4")
    assert open_weights(path, "resnet1x4_fcl4_relu").network.shape.activation == "relu"
