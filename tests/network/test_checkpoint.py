import os
import pickle

import pytest
import torch
from support.networks import same_weights, tiny_network

from dlshogi_py import UserError
from dlshogi_py.network.checkpoint import Checkpoint, load_checkpoint, save_checkpoint


@pytest.fixture
def path(tmp_path):
    save_checkpoint(tmp_path / "last.pt", Checkpoint(tiny_network(), {"step": 3}))
    return tmp_path / "last.pt"


def test_round_trip(tmp_path):
    network = tiny_network("resnet2x4_fcl3_swish", 119)
    save_checkpoint(tmp_path / "a.pt", Checkpoint(network, {"step": 3}))
    loaded = load_checkpoint(tmp_path / "a.pt")
    assert (loaded.network.shape, loaded.network.hand_planes) == (network.shape, 119)
    assert same_weights(loaded.network, network)
    assert loaded.training == {"step": 3}


def test_the_layout_of_version_2(path):
    content = torch.load(path, weights_only=True)
    assert content.pop("model").keys() == tiny_network().state_dict().keys()
    assert content == {
        "format": "dlshogi-py checkpoint",
        "format_version": 2,
        "ranges": [],
        "network": "resnet1x4_fcl4_relu",
        "hand_planes": 57,
        "training": {"step": 3},
    }


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_file(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match=r"last\.pt is damaged"):
        load_checkpoint(path)


def test_one_changed_bit_in_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(tiny_network().value_fc1.weight.detach().numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"last\.pt is damaged"):
        load_checkpoint(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "other"}, "not a checkpoint written by"),
        ({"format_version": 3}, "format version 3; upgrade"),
        ({"ranges": [1.0]}, "INT8 ranges"),
        ({"hand_planes": 58}, "damaged"),
        ({"network": "resnet2x4_fcl4"}, "damaged"),
        ({"network": 7}, "damaged"),
        ({"model": None}, "damaged"),
        ({"model": {1: 2}}, "damaged"),
        ({"training": 5}, "damaged"),
    ],
)
def test_wrong_content(path, change, cause):
    torch.save(torch.load(path, weights_only=True) | change, path)
    with pytest.raises(UserError, match=rf"last\.pt .*{cause}") as caught:
        load_checkpoint(path)
    assert "\n" not in str(caught.value)


def test_weights_that_are_not_numbers(path):
    network = tiny_network()
    network.norm1.running_var[0] = torch.nan
    save_checkpoint(path, Checkpoint(network, {}))
    with pytest.raises(UserError, match="not a finite number"):
        load_checkpoint(path)


@pytest.mark.parametrize("dump", [torch.save, pickle.dump])
def test_pickled_code_is_refused_and_not_run(path, dump):
    marker = path.parent / "ran"

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    content = torch.load(path, weights_only=True) | {"training": {"step": MakesAFolder()}}
    with path.open("wb") as stream:
        dump(content, stream)
    with pytest.raises(UserError, match="not a checkpoint"):
        load_checkpoint(path)
    assert not marker.exists()


def test_a_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*missing\.pt"):
        load_checkpoint(tmp_path / "missing.pt")


def test_running_out_of_space_keeps_the_old_file(path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write .*last\.pt"):
            save_checkpoint(path, Checkpoint(tiny_network(), {"step": 4}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load_checkpoint(path).training == {"step": 3}
    assert list(path.parent.iterdir()) == [path]
