import csv
import hashlib
import math
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from support.games import hcpe3_game, random_game
from support.networks import same_weights, tiny_network
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dlshogi_py import (
    Board,
    Engine,
    UserError,
    bundled,
    calibrate,
    evaluate,
    export,
    self_play,
    train,
)
from dlshogi_py.cli import main
from dlshogi_py.data.readers import read_samples
from dlshogi_py.network.checkpoint import load_checkpoint
from dlshogi_py.network.weight_files import as_npz
from dlshogi_py.training import trainer
from dlshogi_py.training.cpu import kernels

GAME = hcpe3_game(random_game(0, 30))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(GAME)
    (tmp_path / "test.hcpe3").write_bytes(hcpe3_game(random_game(0, 20)))

    def run(folder="run", **changes):
        settings = {
            "data": [tmp_path / "a.hcpe3"],
            "network": "resnet1x8_fcl4",
            "samples": 48,
            "batch_size": 8,
            "device": "cpu",
        }
        return train(tmp_path / folder, **settings | changes)

    return run


def network_of(report):
    return load_checkpoint(Path(report["checkpoint"])).network


def stop_at(samples):
    def progress(task, done, total):
        if task.startswith("training") and done == samples:
            raise KeyboardInterrupt

    return progress


@pytest.mark.slow
def test_few_games_are_pointed_to_the_bundled_weights(run, tmp_path):
    notes = []
    run(notify=notes.append, cpu_kernels=False)
    assert ["--init bundled" in note for note in notes] == [True]
    run("next", init=[tmp_path / "run"], notify=pytest.fail, cpu_kernels=False)


def test_bad_test_data_is_named_as_such(run, tmp_path):
    (tmp_path / "t.hcpe").touch()
    with pytest.raises(UserError, match=r"--test-data, which may be left out: .*is empty"):
        run(test_data=[tmp_path / "t.hcpe"])


@pytest.mark.slow
def test_the_losses_fall(run):
    before = run("short", samples=8)
    after = run("long", samples=8 * 150, learning_rate=0.02, mirror=False, score_weight=0)
    assert before["policy_loss"] == pytest.approx(math.log(2187), abs=0.5)
    assert after["policy_loss"] < before["policy_loss"] / 3
    assert after["value_loss"] < before["value_loss"] / 2


def test_the_default_is_one_pass_in_whole_batches(run):
    report = run(samples=0, nyugyoku=True)
    assert (report["positions"], report["samples"], report["resumed_from"]) == (30, 32, 0)
    assert network_of(report).hand_planes == 119


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"network": "senet1x16_fcl4_swish", "average": 4, "micro_batches": 2},
        {"optimizer": "sgd", "precision": "fp16"},
        {"network": "wideresnet1x8_fcl4", "precision": "bf16"},
        {"network": "senet1x16_fcl4", "optimizer": "muon"},
        {"network": "resnet1x32_fcl4"},
    ],
    ids=["plain", "averaged", "sgd-fp16", "bf16", "muon", "rounding-kernels-if-any"],
)
def test_a_resumed_run_equals_an_unbroken_one(run, monkeypatch, settings):
    run = partial(run, **settings)
    unbroken = run("unbroken")
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        run(progress=stop_at(24))
    resumed = run()
    assert resumed["resumed_from"] == 16
    assert resumed["policy_loss"] == unbroken["policy_loss"]
    assert same_weights(network_of(resumed), network_of(unbroken))
    assert not same_weights(network_of(run("other", seed=1)), network_of(unbroken))


@pytest.mark.skipif(not kernels.suits("fp32", 32), reason="the kernels need AVX2")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("native", "bf16" if kernels.suits("bf16", 32) else "int16")),
        ({"precision": "int16"}, ("native", "int16")),
        ({"precision": "fp32"}, ("native", "fp32")),
        ({"network": "resnet1x16_fcl4"}, ("native", "fp32")),
        ({"network": "resnet1x16_fcl4", "precision": "bf16"}, ("torch", "bf16")),
        ({"network": "wideresnet1x32_fcl4", "cpu_kernels": False}, ("torch", "fp32")),
    ],
)
def test_the_report_says_what_ran(run, settings, expected):
    report = run(**{"network": "resnet1x32_fcl4", "samples": 8} | settings)
    assert (report["kernels"], report["precision"]) == expected


@pytest.mark.skipif(not kernels.suits("fp32", 32), reason="the kernels need AVX2")
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"network": "resnet1x48_fcl4"}, "48 channels are no multiple of 32"),
        ({"cpu_kernels": False}, "cpu_kernels is off"),
    ],
)
def test_int16_is_refused_where_the_kernels_cannot_run(run, settings, reason):
    with pytest.raises(UserError, match=f"int16 needs our CPU kernels, but {reason}"):
        run(**{"network": "resnet1x32_fcl4", "precision": "int16"} | settings)


@pytest.mark.skipif(not kernels.suits("fp32", 32), reason="the kernels need AVX2")
@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"network": "resnet1x24_fcl4"}, ["24 channels are no multiple of 16"]),
        ({"precision": "fp16"}, ["ours have no fp16 on this processor"]),
        ({"cpu_kernels": False}, []),
        ({}, []),
    ],
)
def test_it_says_when_a_setting_loses_the_kernels(run, settings, reasons):
    notes = []
    run(**{"network": "resnet1x32_fcl4", "samples": 8, "notify": notes.append} | settings)
    assert [x.partition(": ")[2] for x in notes if "slower kernels" in x] == reasons


def test_the_value_loss_weight_scales_only_the_value_head_s_step(run):
    def heads(weight):
        settings = {"optimizer": "sgd", "weight_decay": 0, "clip": 0, "samples": 8}
        network = network_of(run(f"weight-{weight}", value_loss_weight=weight, **settings))
        return network.policy.weight, network.value_fc2.weight

    (policy, still), (same_policy, once), (_, thrice) = map(heads, (0, 1, 3))
    assert torch.equal(policy, same_policy) and not torch.equal(still, once)
    assert torch.allclose(thrice - still, 3 * (once - still), atol=1e-6)


@pytest.mark.slow
def test_init_takes_the_bundled_network_unless_a_run_has_its_name(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = run(init="bundled", network="", samples=8)
    assert report["network"] == bundled.WEIGHTS.stem
    run("bundled")
    assert run("next", init="bundled", network="")["network"] == "resnet1x8_fcl4_relu"


def test_a_finished_run_is_left_alone_even_if_its_data_moved(run, tmp_path):
    run()
    content = (tmp_path / "run/last.pt").read_bytes()
    report = run(data=[(tmp_path / "a.hcpe3").rename(tmp_path / "b.hcpe3")])
    assert report["resumed_from"] == report["samples"] == 48
    assert (tmp_path / "run/last.pt").read_bytes() == content


def test_changed_settings_or_data_are_refused(run, tmp_path):
    run()
    content = (tmp_path / "run/last.pt").read_bytes()
    with pytest.raises(UserError, match=r"other settings \(network, samples 48\)"):
        run(network="resnet1x4", samples=24)
    (tmp_path / "a.hcpe3").write_bytes(hcpe3_game(random_game(1, 30)))
    with pytest.raises(UserError, match=r"other settings \(data\)"):
        run()
    assert (tmp_path / "run/last.pt").read_bytes() == content


def test_a_second_command_on_one_folder_is_refused(run):
    def second_command(task, done, total):
        if task.startswith("training") and done == 8:  # the first has saved no step yet
            with pytest.raises(UserError, match="another run is using"):
                run(network="resnet1x4_fcl4")
            refusals.append(done)

    refusals = []
    assert run(progress=second_command)["network"] == "resnet1x8_fcl4_relu"
    assert refusals == [8] and run()["resumed_from"] == 48


def test_a_run_that_saved_no_step_does_not_block_its_folder(run, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", math.inf)
    with pytest.raises(KeyboardInterrupt):
        run(progress=stop_at(8))
    assert run(network="resnet1x4_fcl4")["network"] == "resnet1x4_fcl4_relu"


def test_divergence_stops_the_run_and_keeps_good_weights(run, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    # Each step multiplies the weights by 1 - 10 * 10.
    with pytest.raises(UserError, match=r"diverged at step \d+.*lower learning rate"):
        run(learning_rate=10, weight_decay=10, samples=800)
    assert 0 < load_checkpoint(tmp_path / "run/last.pt").training["step"] < 100


def test_a_device_out_of_memory(run, monkeypatch):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("dlshogi_py.training.learner.losses", exhausted)
    with pytest.raises(UserError, match="too little memory for a batch of 8"):
        run()


def test_a_damaged_checkpoint_is_not_overwritten(run, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/last.pt").write_bytes(b"something else")
    with pytest.raises(UserError, match=r"last\.pt is damaged"):
        run()
    assert (tmp_path / "run/last.pt").read_bytes() == b"something else"


@pytest.mark.parametrize(
    "change", [{"run": None}, {"optimizer": {}}, {"step": -1}, {"step": None}, {"losses": []}]
)
def test_a_damaged_training_state(run, change):
    path = run()["checkpoint"]
    content = torch.load(path, weights_only=True)
    content["training"] |= change
    torch.save(content, path)
    with pytest.raises(UserError, match=r"last\.pt (is damaged|holds no run)"):
        run()


def test_an_unwritable_folder_is_found_before_any_step(run):
    with pytest.raises(UserError, match="cannot write"):
        run("a.hcpe3", progress=stop_at(8))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("data", []),
        ("network", "vgg16"),
        ("samples", -1),
        ("batch_size", 0),
        ("learning_rate", 0),
        ("weight_decay", -0.1),
        ("score_weight", 1.5),
        ("seed", -1),
        ("epochs", 3),
        ("optimizer", "lion"),
        ("precision", "int8"),
        ("micro_batches", 3),
        ("shard", 2),
        ("qat", True),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_written(run, tmp_path, name, value):
    with pytest.raises(UserError, match=name):
        run(**{name: value})
    assert not (tmp_path / "run").exists()


def test_ctrl_c_saves_the_step_that_it_came_in(run):
    def progress(task, done, total):
        if task.startswith("training") and done == 16:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        run(progress=progress)
    assert run()["resumed_from"] == 24


@pytest.mark.slow
def test_a_run_of_version_1_resumes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    monkeypatch.setattr("dlshogi_py.data.store._GROUP_BELOW", 0)
    data, path = [tmp_path / "a.hcpe3"] * 2, tmp_path / "run/last.pt"
    with pytest.raises(KeyboardInterrupt):
        run(data=data, progress=stop_at(24))
    content, samples = torch.load(path), read_samples(data)
    assert (content["training"]["step"], content["training"]["steps"]) == (2, 6)
    samples.positions["marks"] &= 3  # it held the result alone
    rows = b"".join(row.tobytes()[:45] for row in samples.positions)  # a sample had 45 bytes then
    digest = hashlib.sha256(rows + samples.candidates.tobytes()).hexdigest()
    old = {"data": digest, "network": "resnet1x8_fcl4", "samples": 48, "batch_size": 8, "seed": 0}
    old |= {"learning_rate": 0.003, "weight_decay": 0.01, "score_weight": 0.7}
    training = {key: content["training"][key] for key in ("step", "losses", "optimizer")}
    training["run"] = old | {"mirror": True, "nyugyoku": False}
    del content["ranges"]
    torch.save(content | {"format_version": 1, "training": training}, path)
    with pytest.raises(UserError, match=r"other settings \(data, optimizer\)"):
        run(optimizer="sgd")
    resumed = run(data=data)
    assert resumed["resumed_from"] == 16
    assert same_weights(network_of(resumed), network_of(run("unbroken", data=data)))


def test_fine_tuning_starts_from_dlshogis_weights(run, tmp_path):
    first = tiny_network("resnet1x4_fcl4_swish", 119)
    (tmp_path / "model").write_bytes(as_npz(first, None)[0])
    tuned = network_of(run(init=tmp_path / "model", network=first.shape.name, learning_rate=1e-5))
    assert (tuned.shape, tuned.hand_planes) == (first.shape, 119)
    assert 0 < (tuned.policy.weight - first.policy.weight).abs().max() < 1e-4


@pytest.mark.slow
def test_averaged_weights_are_the_mean_and_have_their_own_norms(run, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", -1)
    seen = []

    def watch(task, done, total):
        if task.startswith("training") and done > 8:
            seen.append(load_checkpoint(tmp_path / "watched/last.pt").network.l1_2.weight)

    seen.append(network_of(run("watched", progress=watch)).l1_2.weight)
    averaged = network_of(run(average=100))
    assert torch.allclose(averaged.l1_2.weight, torch.stack(seen).mean(0), atol=1e-6)
    assert averaged.norm1.running_var.max() < 0.4  # six steps alone leave 0.9**6 of the first 1


def test_test_metrics_and_curves(run, tmp_path):
    report = run(test_data=tmp_path / "test.hcpe3", samples=8 * 40, learning_rate=0.02)
    assert report["test_policy_loss"] < 7 and 0 < report["test_policy_accuracy"] <= 1
    curves = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("train/policy_loss")] == [160, 320]
    assert curves.Scalars("test/policy_loss")[-1].value == pytest.approx(report["test_policy_loss"])


def test_a_bad_game_is_skipped_and_told_of(run, tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(GAME + GAME[:50])
    for folder in ("unpacking", "cached"):
        notes = []
        assert run(folder, notify=notes.append)["skipped"] == {"cut_off": 1}
        assert f"a.hcpe3: is cut off: the record at byte {len(GAME)}" in notes[0]


def test_arguments_override_a_recipe(tmp_path):
    (tmp_path / "a.hcpe3").write_bytes(GAME)
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'data = ["a.hcpe3"]\nnetwork = "resnet1x4_fcl4"\nbatch_size = 4\nsamples = 99'
    )
    report = train(tmp_path / "run", recipe=recipe, samples=12, device="cpu")
    assert (report["network"], report["samples"]) == ("resnet1x4_fcl4_relu", 12)


@pytest.mark.slow
def test_a_network_with_attention_trains_exports_calibrates_and_plays(run, tmp_path):
    name, model = "exp__bi10x16_fcl4_relu", tmp_path / "m.onnx"
    run("start", network=name, samples=0)
    run(network=name)
    before, after = (load_checkpoint(tmp_path / x / "last.pt").network for x in ("start", "run"))
    pairs = zip(before.parameters(), after.parameters(), strict=True)
    assert not any(torch.equal(a, b) for a, b in pairs)
    export(tmp_path / "run", model)
    assert calibrate(model, tmp_path / "int8.onnx", positions=16)["errors"]["policy_kl"] < 0.01
    with Engine(tmp_path / "int8.onnx", options={"Backend": "native"}) as engine:
        assert engine.info.precision == "int8"
        assert engine.analyze(Board(), nodes=20).best_move in Board().legal_moves()


def table(folder):
    with (folder / "metrics.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.slow
def test_a_finished_run_goes_further_with_no_new_warm_up(run, tmp_path):
    settings = {
        "warm_up": 0.5,
        "decay": 0.1,
        "test_data": [tmp_path / "test.hcpe3"],
        "test_interval": 8,
    }
    run(samples=32, **settings)
    with pytest.raises(KeyboardInterrupt):
        run(samples=160, progress=stop_at(56), **settings)
    report = run(samples=160, **settings)
    assert (report["resumed_from"], report["samples"]) == (48, 160)
    rows = table(tmp_path / "run")
    assert [int(row["samples"]) for row in rows] == list(range(8, 161, 8))
    rates = [float(row["learning_rate"]) for row in rows]
    assert rates == [0.0015, *[0.003] * 18, 0.0015]


@pytest.mark.slow
def test_the_best_checkpoint_is_the_one_with_the_lowest_test_loss(run, tmp_path):
    (tmp_path / "other.hcpe3").write_bytes(hcpe3_game(random_game(5, 30)))
    report = run(
        samples=400, learning_rate=0.05, test_data=[tmp_path / "other.hcpe3"], test_interval=60
    )
    tests = [row for row in table(tmp_path / "run") if row["test_value_loss"]]
    assert [int(row["samples"]) for row in tests] == [64, 120, 184, 240, 304, 360, 400]
    best = min(tests, key=lambda x: float(x["test_policy_loss"]) + float(x["test_value_loss"]))
    assert report["best_samples"] == int(best["samples"]) < 400
    assert (
        load_checkpoint(Path(report["best_checkpoint"])).training["step"]
        == report["best_samples"] // 8
    )


@pytest.mark.slow
def test_a_runs_folder_stands_for_its_checkpoint(run, tmp_path):
    run()
    folder, data = tmp_path / "run", tmp_path / "a.hcpe3"
    assert evaluate(data, model=folder) == evaluate(data, model=folder / "last.pt")
    with Engine(folder) as engine:
        assert engine.info.backend == "torch"
    assert self_play(tmp_path / "games", model=folder, games=1, nodes=2, max_moves=12)["games"] == 1
    assert main.run(["launcher", "--model", str(folder), "-o", str(tmp_path / "start")]) == 0
    assert run("student", teacher=folder)["samples"] == 48


@pytest.mark.slow
def test_a_teacher_is_part_of_the_run(run):
    taught = run(teacher=bundled.NETWORK)
    assert not same_weights(network_of(taught), network_of(run("plain")))
    for folder, changes in (("run", {}), ("plain", {"teacher": bundled.NETWORK})):
        with pytest.raises(UserError, match=r"other settings \(teacher"):
            run(folder, **changes)


@pytest.mark.slow
def test_the_logit_loss_moves_only_the_trunk(run):
    def step(weight, **changes):
        settings = {"optimizer": "sgd", "clip": 0, "samples": 8, "teacher": bundled.NETWORK}
        folder = f"weight-{weight}-{len(changes)}"
        return network_of(run(folder, logit_loss_weight=weight, **settings | changes))

    for changes in ({}, {"micro_batches": 2}):
        plain, once, thrice = (step(weight, **changes) for weight in (0, 10, 30))
        assert torch.equal(plain.policy.weight, once.policy.weight)
        assert torch.equal(plain.value_fc1.weight, once.value_fc1.weight)
        change = once.l1_1_1.weight - plain.l1_1_1.weight
        assert change.abs().max() > 1e-4
        assert torch.allclose(thrice.l1_1_1.weight - plain.l1_1_1.weight, 3 * change, atol=1e-6)
    with pytest.raises(UserError, match="logit_loss_weight needs a teacher"):
        run(logit_loss_weight=1)


def test_going_further_without_test_data_reports_no_old_test(run, tmp_path):
    assert "test_policy_loss" in run(test_data=[tmp_path / "test.hcpe3"])
    assert "test_policy_loss" not in run(samples=64)
    assert [bool(row["test_policy_loss"]) for row in table(tmp_path / "run")] == [True, False]
