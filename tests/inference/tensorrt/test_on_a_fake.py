"""The TensorRT evaluator's own logic, on a FAKE of TensorRT and CUDA. No GPU is involved."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support.fake_tensorrt import FakeCudaRuntime, FakeMachine
from support.int8 import quantized
from support.models import (
    assert_near,
    assert_same,
    distance,
    make_network,
    run_exactly,
    save,
    some_packed,
)
from support.refusals import refused

from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.loading.prebuild import prebuild
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.gpu_form import to_gpu_form
from dlshogi_py.onnx_model.graph import attribute

NETWORK = make_network(channels=4)
RTX = ("tensorrt_rtx", "1.7.1.116")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path / "cache"))
    return save(NETWORK, tmp_path / "m.onnx")


@pytest.fixture
def fake(monkeypatch):
    return FakeMachine(monkeypatch)


def load(path, **changes):
    usual = {"backend": "tensorrt", "precision": "fp32", "batch_size": 8, "lanes": 1}
    return load_evaluator(path, Request(**usual | changes))


@pytest.mark.parametrize("library", [("tensorrt", "10.16.1.11"), ("tensorrt", "11.4.0.106"), RTX])
def test_each_library_gives_the_references_outputs_and_frees_all(path, monkeypatch, library):
    fake = FakeMachine(monkeypatch, *library)
    with load(path, lanes=2) as evaluator:
        assert [len(lane) for lane in evaluator.lanes] == [2, 2]
        assert evaluator.info.device == "Fake GPU A ({} {})".format(*library)
        assert_same(evaluator.run(some_packed(43)), run_exactly(NETWORK, some_packed(43)))
    assert not fake.live and not fake.contexts
    assert bool(fake.graph_launches) == (library != RTX)
    evaluator.close()


@pytest.mark.usefixtures("fake")
@pytest.mark.parametrize(("asked", "runs"), [("fp16", "fp16"), ("int8", "int8")])
@pytest.mark.slow
def test_lower_precisions(path, asked, runs):
    with load(path, backend="auto", precision=asked) as evaluator:
        assert (evaluator.info.backend, evaluator.info.precision) == ("tensorrt", runs)
        actual = evaluator.run(some_packed())
    expected = run_exactly(NETWORK, some_packed())
    assert_near(actual, expected, 0.2)
    assert (distance(actual, expected) > 0.01) == (runs == "int8")


def test_results_come_at_wait_and_two_slots_do_not_mix(fake, path):
    packed = some_packed(8)
    policy, value = run_exactly(NETWORK, packed)
    with load(path) as evaluator:
        first, second = evaluator.lanes[0]
        first.packed[:5], second.packed[:3] = packed[:5], packed[5:]
        first.policy[:] = 0
        fake.batches.clear()
        evaluator.submit(first, 5)
        evaluator.submit(second, 3)
        assert not fake.batches
        evaluator.wait(first)
        assert fake.batches == [6]  # padded, and the second batch is not waited for
        evaluator.wait(second)
        assert fake.batches == [6, 4]
        assert_same((first.policy[:5], first.value[:5]), (policy[:5], value[:5]))
        assert_same((second.policy[:3], second.value[:3]), (policy[5:], value[5:]))
        assert not first.policy[5:].any()


def test_a_thread_for_each_lane_of_two_gpus(fake, path):
    packed = some_packed(40)
    policy, value = run_exactly(NETWORK, packed)

    def drive(lane):
        for count in range(1, 9):
            slot, rows = lane[count % 2], np.arange(count) * 3 + count
            slot.packed[:count] = packed[rows]
            evaluator.submit(slot, count)
            evaluator.wait(slot)
            assert_same((slot.policy[:count], slot.value[:count]), (policy[rows], value[rows]))

    with load(path, lanes=2, devices=(0, 1)) as evaluator, ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(drive, evaluator.lanes))) == 4
    assert fake.builds == 2 and not fake.live


def test_closing_finishes_the_work_in_flight(fake, path):
    with load(path) as evaluator:
        fake.batches.clear()
        evaluator.submit(evaluator.lanes[0][0], 8)
    assert fake.batches == [8] and not fake.live


@pytest.mark.parametrize(
    ("step", "call", "message"),
    [
        ("Builder", 1, "could not start"),
        ("build_serialized_network", 1, "build the engine: build_serialized_network broke$"),
        ("deserialize_cuda_engine", 1, "load the engine that it built: deserialize_cuda_engine"),
        ("parse", 1, "read the model: an operator is not supported"),
        ("get_tensor_shape", 3, r"output_policy has shape \[2, 2188\] for a batch of 2"),
        ("allocate host", 8, "cudaHostAlloc: out of memory"),
        ("allocate device", 6, "cudaMalloc: out of memory"),
        ("create_execution_context", 7, "create a context"),
        ("set_optimization_profile_async", 1, "pick a profile"),
        ("set_input_shape", 2, "set the batch size"),
        ("set_tensor_address", 2, "bind output_policy"),
        ("execute_async_v3", 1, "run the engine"),
    ],
)
def test_a_failed_step_is_one_line_and_leaks_nothing(fake, path, step, call, message):
    fake.fail[step] = call
    with refused(message):
        load(path, lanes=2)
    assert not fake.live


def test_an_engine_that_cannot_be_captured_runs_without_graphs_and_says_so(fake, path, notes):
    fake.fail["execute_async_v3"] = 2
    with load(path) as evaluator:
        assert_same(evaluator.run(some_packed()), run_exactly(NETWORK, some_packed()))
    (note,) = notes
    assert "without CUDA graphs" in note and note.endswith("execute_async_v3 broke")
    assert not fake.graph_launches and not fake.live


def test_a_second_evaluator_still_hears_tensorrts_reasons(fake, path):
    with load(path):
        fake.fail["build_serialized_network"] = 1
        with refused("build_serialized_network broke"):
            load(path, precision="fp16")


def test_rtx_keeps_the_kernels_that_it_compiles_and_survives_refusing_them(path, monkeypatch):
    fake = FakeMachine(monkeypatch, *RTX)
    fake.fail["deserialize"] = 2
    for _ in range(3):
        load(path).close()
    assert fake.kernels_seen == [b"compiled"] * 2


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("driver_version", 12080, "driver runs CUDA 12, and cuda-bindings is for CUDA 13"),
        ("driver_status", 803, "cuInit: error 803.*restart"),
        ("gpus", [], "there is no GPU 0: this computer has 0"),
    ],
)
def test_a_driver_that_does_not_fit(fake, path, field, value, message):
    setattr(fake, field, value)
    with refused(message):
        load(path)


def test_auto_falls_back_to_the_cpu_and_says_so(fake, path, notes):
    fake.fail["allocate device"] = 1
    assert load(path, backend="auto", threads=1).info.backend != "tensorrt"
    assert notes == ["not using tensorrt: CUDA: cudaMalloc: out of memory"]


@pytest.mark.usefixtures("fake")
def test_a_gpu_that_is_not_there(path):
    with refused("there is no GPU 2: this computer has 2"):
        load(path, devices=(2,))


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("8.6.1", "8.6.1 is not supported"),
        ("10.0.1", "10.0.1 is not"),
        ("10.7.0", "needs TensorRT 10.8"),
    ],
)
def test_an_old_tensorrt(path, monkeypatch, version, message):
    FakeMachine(monkeypatch, version=version).gpus[0] = ("Fake RTX 50", 12, 0)
    with refused(message):
        load(path)


def test_rtx_on_turing_never_claims_int8(path, monkeypatch):
    FakeMachine(monkeypatch, *RTX).gpus[0] = ("Fake T4", 7, 5)
    with load(path, precision="auto") as evaluator:
        assert evaluator.info.precision == "fp16"
    with refused("no INT8 on this GPU"):
        load(save(quantized(NETWORK), path), precision="auto")


def test_play_uses_the_prebuilt_engine(fake, path):
    result = prebuild(path, Request("tensorrt", "fp16", batch_size=8, lanes=1))
    assert result["device"].startswith("Fake GPU A") and not fake.live
    load(path, precision="fp16").close()
    assert fake.builds == 1


@pytest.mark.slow
def test_an_engine_is_reused_only_if_nothing_changed(fake, path, monkeypatch):
    def builds(**changes):
        before = fake.builds
        load(path, **changes).close()
        return fake.builds - before

    assert [builds(), builds()] == [1, 0]
    assert [builds(precision="fp16"), builds(precision="int8")] == [1, 2]  # in each form
    assert [builds(batch_size=4), builds(lanes=2)] == [1, 0]
    fake.gpus[0] = ("Fake GPU C", 8, 9)
    assert builds() == 1
    fake.module.__version__ = "10.16.1.12"
    assert builds() == 1
    fake.gpus[0] = ("Fake GPU C", 12, 0)
    assert builds() == 1
    monkeypatch.setattr(FakeCudaRuntime, "CUDART_VERSION", 12080)
    assert builds() == 1
    save(make_network(channels=4, seed=1), path)
    assert [builds(), builds()] == [1, 0]
    fake = FakeMachine(monkeypatch, "tensorrt_rtx", "1.7.1.116")
    assert [builds(), builds()] == [1, 0]


@pytest.mark.slow
def test_new_external_weights_or_new_scales_get_a_new_engine(fake, path):
    for seed in (0, 1):
        path.with_name("weights").unlink(missing_ok=True)
        model = make_network(channels=4, seed=seed)
        onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
        load(path).close()
    for method in ("minmax", "entropy"):
        load(save(quantized(NETWORK, method), path), precision="int8").close()
    assert fake.builds == 4


def test_an_engine_that_tensorrt_refuses_is_rebuilt(fake, path):
    load(path).close()
    fake.fail["deserialize_cuda_engine"] = 1
    load(path).close()
    assert fake.builds == 2


def test_networks_of_one_shape_share_timings_unless_tensorrt_refuses_them(fake, path):
    fake.fail["set_timing_cache"] = 2
    for channels, seed in ((4, 0), (4, 1), (8, 0), (4, 2)):
        load(save(make_network(channels=channels, seed=seed), path)).close()
    assert fake.timings_seen == [b"", b"timed", b"", b"timed", b""]


def test_small_batches_get_kernels_of_their_own(fake, path):
    load(path, batch_size=32, lanes=3).close()
    assert fake.tuned_for == {4: 8, 8: 8, 16: 32, 24: 32, 32: 32}


@pytest.mark.parametrize(("precision", "each"), [("fp16", 2), ("int8", 2), ("fp32", 4)])
@pytest.mark.slow
def test_logits_come_back_in_fp16_unless_fp32_was_asked_for(fake, path, precision, each):
    with load(path, precision=precision) as evaluator:
        fake.bytes_back = 0
        evaluator.run(some_packed(3))
    assert fake.bytes_back == 3 * (2187 * each + 4)


def test_warnings_become_notes(fake, path, notes):
    fake.warnings = ["Converting conv weight scales to fp32.", *["no CUDA graph\nmore"] * 2]
    fake.warnings += [f"warning {n}" for n in range(9)]
    load(path).close()
    assert notes[:2] == ["tensorrt warns: no CUDA graph", "tensorrt warns: warning 0"]
    assert notes[5:] == ["tensorrt gave 5 more warnings"]


@pytest.mark.parametrize("half", [False, True])
def test_bytes_are_cast_only_to_a_float(half):
    nodes = to_gpu_form(NETWORK, 57, half=half).graph.node
    (cast,) = (node for node in nodes if "packed" in node.input)
    assert attribute(cast, "to") == (onnx.TensorProto.FLOAT16 if half else onnx.TensorProto.FLOAT)
