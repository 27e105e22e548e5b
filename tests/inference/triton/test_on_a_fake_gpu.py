"""Loading, tuning and launching, on a FAKE GPU that interprets the kernels."""

from types import SimpleNamespace

import pytest
from support.fake_kernels import add_triton
from support.fake_tensorrt import FakeMachine
from support.families import make_family
from support.int8 import quantized
from support.models import assert_near, run_exactly, save, some_packed
from support.refusals import refused

from dlshogi_py.inference.loading import choosing, selftest
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.inference.triton import description
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import reporting

NETWORK = make_family("residual", channels=4, blocks=1)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    return add_triton(FakeMachine(monkeypatch), monkeypatch)


@pytest.fixture
def no_self_test(monkeypatch):
    """It is slow in the interpreter."""
    monkeypatch.setattr(selftest, "tested", lambda evaluator, *_: evaluator)


def load(tmp_path, model=NETWORK, **changes):
    usual = {"backend": "triton", "precision": "int8", "batch_size": 1, "lanes": 1}
    return load_evaluator(save(model, tmp_path / "m.onnx"), Request(**usual | changes))


def trunk_tiles(fake):
    return {
        (n, tile.m)
        for variant, tile, n in fake.launched
        if variant["source"] == "i8" and not variant["shift"]
    }


@pytest.mark.slow
def test_it_runs_in_graphs_and_frees_all(fake, tmp_path):
    int8, packed = quantized(NETWORK), some_packed(3)
    with reporting(notify=pytest.fail), load(tmp_path, int8) as evaluator:
        assert evaluator.on_gpu and evaluator.self_test < 0.5
        assert evaluator.info.device.startswith("Fake GPU A (triton 3.")
        fake.graph_launches = 0
        assert_near(evaluator.run(packed), run_exactly(int8, packed), 0.05)
        assert fake.graph_launches == 3
    assert not fake.live


@pytest.mark.usefixtures("no_self_test")
@pytest.mark.slow
def test_each_size_gets_its_fastest_tile_which_is_cached_for_the_card(fake, tmp_path, monkeypatch):
    timed = []

    def seconds(self, call, tiles, rows):
        timed.append(rows)
        return [abs(tile.m - 128 * rows) for tile in tiles]

    monkeypatch.setattr("dlshogi_py.inference.triton.backend.TritonNetwork.seconds", seconds)
    load(tmp_path, batch_size=2).close()
    assert trunk_tiles(fake) == {(1, 128), (2, 256)} and set(timed) == {1, 2}
    timed.clear()
    fake.launched.clear()
    load(tmp_path, batch_size=2).close()
    assert trunk_tiles(fake) == {(1, 128), (2, 256)} and not timed

    fake.launched.clear()
    fake.gpus[0], fake.shared_bytes = ("Fake GPU with little shared memory", 8, 6), 25_000
    load(tmp_path, batch_size=2).close()
    assert trunk_tiles(fake) == {(1, 128), (2, 128)} and not fake.live


@pytest.mark.slow
def test_a_kernel_that_cannot_load_is_one_line(fake, tmp_path):
    fake.shared_bytes = 0
    with refused("CUDA: cuFuncSetAttribute: invalid argument"):
        load(tmp_path)
    assert not fake.live


@pytest.mark.parametrize(("older", "works"), [("12.9", True), ("13.0", False)])
def test_a_cuda_12_driver_gets_an_assembler_that_fits(monkeypatch, older, works):
    """Triton 3.9 takes its second assembler, of CUDA 13.4, for an H100."""
    pytest.importorskip("triton")
    from dlshogi_py.inference.triton import compiler

    tools = SimpleNamespace(ptxas=SimpleNamespace(version=older, path="first"), ptxas_blackwell=0)
    monkeypatch.setattr(compiler.triton.knobs, "nvidia", tools)
    monkeypatch.setattr(compiler, "get_ptxas", lambda _: SimpleNamespace(version="13.4"))
    compiler.fit_assembler(13, (9, 0))
    assert tools.ptxas_blackwell == 0
    if works:
        compiler.fit_assembler(12, (9, 0))
        assert tools.ptxas_blackwell == "first"
        return
    with pytest.raises(UserError, match=r"driver runs CUDA 12.* assembles for CUDA 13.4") as caught:
        compiler.fit_assembler(12, (9, 0))
    FakeMachine(monkeypatch).driver_version = 12080
    assert 'pip install "triton<' in description.Triton().remedy(str(caught.value), None)


def test_a_card_before_ampere_is_pointed_to_tensorrt(fake, tmp_path):
    fake.gpus[0] = ("Fake T4", 7, 5)
    with refused(r"Ampere.* Fake T4 is older; use TensorRT: pip install"):
        load(tmp_path)


@pytest.mark.usefixtures("no_self_test")
@pytest.mark.slow
def test_auto_takes_triton_where_tensorrt_fails_or_is_slower(fake, tmp_path, monkeypatch):
    def seconds(evaluator):
        return {"tensorrt": 1, "triton": triton_seconds}[evaluator.info.backend]

    def chosen(name):
        notes, fake.gpus[0] = [], (name, 9, 0)
        with reporting(notify=notes.append), load(tmp_path, int8, backend="auto") as evaluator:
            return evaluator.info.backend, notes

    int8 = quantized(NETWORK)
    monkeypatch.setattr(choosing, "seconds_a_position", seconds)
    monkeypatch.setattr("dlshogi_py.inference.triton.backend.TritonNetwork.seconds", lambda *_: [0])
    triton_seconds = 1.03
    assert chosen("Fake A") == ("tensorrt", [])
    triton_seconds = 0.9
    assert chosen("Fake B") == ("triton", [])
    triton_seconds, fake.fail["parse"] = 2, 1
    note = "not using tensorrt: TensorRT could not read the model: an operator is not supported"
    assert chosen("Fake C") == ("triton", [note])


def test_auto_leaves_out_the_interpreter_and_graphs_that_triton_does_not_know(
    fake, tmp_path, monkeypatch, notes
):
    attending = make_family("attending", channels=4, blocks=1)
    with load(tmp_path, attending, backend="auto", precision="fp16") as first:
        assert first.info.backend == "tensorrt"
    monkeypatch.setattr(description, "_interprets", lambda: True)
    with load(tmp_path, backend="auto", precision="fp16") as second:
        assert second.info.backend == "tensorrt"
    assert notes[0].startswith("not using triton: native and triton do not know Reshape")
    assert notes[1].startswith("not using triton: TRITON_INTERPRET is set")
