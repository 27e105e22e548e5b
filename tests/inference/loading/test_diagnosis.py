from support.networks import tiny_network

from dlshogi_py.inference.loading import diagnosis
from dlshogi_py.inference.torch import backend as torch_backend
from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint


def test_the_text_says_which_back_ends_did_not_run_the_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "BACKENDS", ("auto", "onnxruntime", "torch"))
    monkeypatch.setattr(torch_backend, "best_device", lambda: "cpu")
    save_checkpoint(tmp_path / "last.pt", Checkpoint(tiny_network(), {}))
    lines = str(diagnosis.diagnose(tmp_path / "last.pt")).splitlines()
    verdicts = [line for line in lines if "self-test" in line]
    assert [line.split(", with ")[-1] for line in verdicts] == ["network.onnx", "last.pt"]
