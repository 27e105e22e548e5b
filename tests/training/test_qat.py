import numpy as np
import onnx
import pytest
import torch
from support.games import hcpe3_game, random_game
from support.models import run_exactly
from support.networks import same_weights, tiny_network

from dlshogi_py import export, train
from dlshogi_py.data.batches import pack_positions
from dlshogi_py.data.readers import iter_positions
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.network.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.training.qat import QuantizedArithmetic


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet2x16_fcl4_relu", "senet1x16_fcl4_swish"])
def test_the_int8_file_computes_what_was_trained(tmp_path, name):
    data, first = tmp_path / "a.hcpe3", tiny_network(name)
    data.write_bytes(hcpe3_game(random_game(0, 60)))
    save_checkpoint(tmp_path / "float.pt", Checkpoint(first, {}))
    settings = {"samples": 32, "batch_size": 8, "device": "cpu"}
    train(tmp_path / "run", data=data, init=tmp_path / "float.pt", qat=True, **settings)
    assert export(tmp_path / "run", tmp_path / "m.onnx")["precision"] == "int8"

    tuned = load_checkpoint(tmp_path / "run/last.pt")
    network = tuned.network.eval()
    assert not same_weights(network, first)
    assert torch.equal(network.norm1.running_var, first.norm1.running_var)
    packed = pack_positions(next(iter_positions(data)))
    inputs = [torch.from_numpy(planes) for planes in unpack_planes(packed, 57)]
    with torch.no_grad():
        unrounded = network(*inputs)[0].numpy()
        network.arithmetic = QuantizedArithmetic(network, tuned.ranges)
        simulated = network(*inputs)[0].numpy()
    with load_evaluator(tmp_path / "m.onnx", Request("native", threads=1)) as evaluator:
        assert evaluator.info.precision == "int8"
        assert evaluator.info.form == "accurate"
        played = evaluator.run(packed)[0]
    written = run_exactly(onnx.load(tmp_path / "m.onnx"), packed)[0]
    assert np.abs(written - simulated).mean() < 0.1 * np.abs(written - unrounded).mean()
    assert np.abs(played - simulated).mean() < 0.02 * np.abs(played - unrounded).mean()
