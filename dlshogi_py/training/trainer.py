"""The training loop, and the run folder that it keeps."""

import dataclasses
import math
import threading
import time
import zlib
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.samples import Samples, hashed_bytes
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.network.checkpoint import Checkpoint, build_network, save_checkpoint
from dlshogi_py.rules.planes import NYUGYOKU_HAND_PLANES
from dlshogi_py.training import resume, validation
from dlshogi_py.training.curves import CsvLog, TensorBoardLog
from dlshogi_py.training.devices import Device
from dlshogi_py.training.distributed import Ranks
from dlshogi_py.training.learner import Learner
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.training.step import rate_share
from dlshogi_py.training.teacher import Teacher
from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.notes import notify, progress
from dlshogi_py.util.recipes import check_range
from dlshogi_py.util.signals import stop_requests

SAVE_SECONDS = 120.0
_LOSS_WINDOW = 100  # steps that the reported losses are averaged over
_STEPS_A_READING = 20  # reading a loss makes an accelerator wait
_NORM_POSITIONS = 25_000
_FEW_POSITIONS = 100_000


class Trainer:
    def __init__(
        self,
        settings: TrainingSettings,
        folder: Path,
        device: Device,
        ranks: Ranks,
        resources: ExitStack,
    ) -> None:
        """The folder's lock goes into `resources`, once the settings and data have proved sound."""
        ways = ranks.size * device.ways * settings.micro_batches
        if settings.batch_size % ways:
            raise UserError(f"batch_size must be a multiple of {ways}: devices times micro_batches")
        self._path, self._device, self._ranks = folder / "last.pt", device, ranks
        first = resume.first_network(settings)
        self._shape, self._planes = first.shape, first.hand_planes
        settings = dataclasses.replace(settings, nyugyoku=self._planes == NYUGYOKU_HAND_PLANES)
        self._settings = settings
        self._dataset = dataset = Dataset(settings.data)
        self._test = tests = None
        if settings.test_data:
            try:
                tests = Dataset(settings.test_data)
            except UserError as error:
                raise UserError(f"--test-data, which may be left out: {error}") from error
            self._test = validation.spaced_samples(tests) if ranks.rank == 0 else None
        dataset.tell_of_labels(fitted=not settings.score_scale)
        self._steps = -(-(settings.samples or len(dataset)) // settings.batch_size)
        self._teacher = self._load_teacher(resources) if settings.teacher else None
        teacher_sha256 = self._teacher.evaluator.info.model_sha256 if self._teacher else None
        self._identity = resume.identity_of(settings, dataset, first, teacher_sha256)
        self._best: dict[str, Any] = {}  # the lowest test loss so far, and where it was
        if ranks.mean(
            torch.tensor(
                float(ranks.lead(lambda: self._identity) != self._identity), device=device.torch
            )
        ):
            raise UserError("the ranks have different settings or data")
        self._step, self._losses, self._metrics = 0, [0.0, 0.0], dict[str, float]()
        self._logs: list[TensorBoardLog | CsvLog] = []

        # Through rank 0, so that only its machine needs the folder.
        run = resume.open_run(folder, dataset, first)
        earlier = ranks.lead(
            lambda: resume.earlier_run(resources.enter_context(run), self._identity, self._steps)
        )
        self._apart = earlier is None or bool(earlier.training["tests_apart"])
        if tests is not None and self._apart:
            dataset.leave_out_tests(tests)
            self._steps = -(-(settings.samples or len(dataset)) // settings.batch_size)
        self._warm_up_steps = settings.warm_up * self._steps
        start = earlier or Checkpoint(
            first, {}, ranks.lead(lambda: resume.first_ranges(first, settings, dataset))
        )
        self._ranges, self._symmetric = start.ranges, start.symmetric
        self._learner = Learner(start, settings, device, ranks)
        if earlier is None:
            self._save()  # finds an unwritable folder before any time is spent
            if not settings.init and len(dataset) < _FEW_POSITIONS:
                notify(
                    f"{len(dataset):,} positions teach random weights little; "
                    "--init bundled starts from a network that plays"
                )
        else:
            self._resume(earlier.training)
            if not settings.test_data and self._step < self._steps:
                self._metrics = {}  # which were of earlier weights

    def _load_teacher(self, resources: ExitStack) -> Teacher:
        device = self._device.torch
        request = Request(
            # Under torchrun a rank has only its share of the cores.
            threads=torch.get_num_threads() if device.type == "cpu" else 0,
            devices=(device.index or 0,),
        )
        evaluator = resources.enter_context(load_evaluator(self._settings.teacher[0], request))
        notify(f"teacher: {evaluator.info}")
        return Teacher(evaluator, self._settings.teacher_weight)

    def run(self) -> dict[str, object]:
        size, first_step = self._settings.batch_size, self._step
        loader = Loader(
            self._dataset,
            self._settings,
            self._ranks.rank,
            self._ranks.size,
            hand_planes=self._planes,
            teacher=self._teacher,
        )
        seconds = self._train(loader) if self._step < self._steps else 0
        return {
            "checkpoint": str(self._path),
            "network": self._shape.name,
            "device": str(self._device.torch),
            "precision": self._learner.precision,
            "kernels": self._learner.kernels,
            "cuda_graph": self._learner.uses_cuda_graph if self._device.is_cuda else None,
            "ranks": self._ranks.size,
            "positions": len(self._dataset),
            "skipped": self._dataset.skipped,
            "score_scale": self._settings.score_scale or self._dataset.mean_scale,
            "score_scales": None if self._settings.score_scale else self._dataset.scales,
            "samples": self._step * size,
            "resumed_from": first_step * size,
            "samples_per_second": (self._step - first_step) * size / max(seconds, 1e-9),
            "policy_loss": self._losses[0],
            "value_loss": self._losses[1],
            **self._metrics,
            "best_checkpoint": str(self._path.with_name("best.pt")) if self._best else None,
            "best_samples": self._best.get("samples"),
        }

    def _train(self, loader: Loader) -> float:
        """Returns the seconds spent on steps."""
        settings, size, first_step = self._settings, self._settings.batch_size, self._step
        on_cpu = self._device.torch.type == "cpu"
        leads = self._ranks.rank == 0
        curves = TensorBoardLog(self._path.parent, self._step * size) if leads else None
        self._logs = [curves, CsvLog(self._path.parent, self._step * size)] if curves else []
        interval = settings.test_interval
        batches = loader.batches(self._step, self._steps, 1 if on_cpu else 4)
        unread: list[torch.Tensor] = []
        started = saved = time.monotonic()
        with stop_requests() as stop, closing(batches), closing(curves or batches):
            for batch in batches:
                share = rate_share(self._step, self._steps, self._warm_up_steps, settings.decay)
                unread.append(self._learner.step(batch, self._step, settings.learning_rate * share))
                self._step += 1
                last, round_step = self._step == self._steps, self._step % _STEPS_A_READING == 0
                test_is_due = bool(interval) and self._step * size % interval < size
                if not (on_cpu or last or round_step or test_is_due):
                    continue
                due, stopping = self._read_losses(
                    unread, time.monotonic() - saved > SAVE_SECONDS, stop
                )
                seconds = time.monotonic() - started
                rate = (self._step - first_step) * size / max(seconds, 1e-9)
                progress(self._task(rate), self._step * size, self._steps * size)
                values = {"policy_loss": self._losses[0], "value_loss": self._losses[1]}
                values |= {
                    "learning_rate": settings.learning_rate * share,
                    "samples_per_second": rate,
                }
                tested = last or (test_is_due if interval else due and not stopping)
                if due or stopping or tested:
                    self._save(values if due or tested or round_step else None, tested=tested)
                    saved = time.monotonic()
                    started = saved - seconds
                elif round_step:
                    self._record(values)
                if stopping:
                    notify(f"{self._step * size:,} samples are saved; the same command goes on")
                    raise KeyboardInterrupt
        return seconds

    def _read_losses(
        self, unread: list[torch.Tensor], due: bool, stop: threading.Event
    ) -> tuple[bool, bool]:
        """Read the losses, and agree with the other ranks on whether to save and to stop."""
        wishes = torch.tensor([[float(due), float(stop.is_set())]], device=self._device.torch)
        *rows, agreed = self._ranks.mean(torch.cat([torch.stack(unread), wishes])).tolist()
        unread.clear()
        for step, row in enumerate(rows, self._step - len(rows) + 1):
            if not math.isfinite(sum(row)):
                raise self._diverged(step)
            for index, loss in enumerate(row):
                self._losses[index] += (loss - self._losses[index]) / min(step, _LOSS_WINDOW)
        return agreed[0] > 0, agreed[1] > 0

    def _task(self, rate: float) -> str:
        text = "training: {:,.0f} samples/s, policy loss {:.3f}, value loss {:.3f}"
        accuracy = self._metrics.get("test_policy_accuracy")
        return text.format(rate, *self._losses) + (
            "" if accuracy is None else f", test {accuracy:.1%}"
        )

    def _diverged(self, step: int) -> UserError:
        return UserError(
            f"training diverged at step {step}; {self._path} has the last good "
            "weights. Try a lower learning rate, in another folder"
        )

    def _record(self, values: dict[str, float]) -> None:
        for log in self._logs:
            log.record(self._step * self._settings.batch_size, values)

    def _save(self, values: dict[str, float] | None = None, *, tested: bool = False) -> None:
        """`values` go to the curves, with the test's."""
        weights, state = self._learner.weights(), self._learner.state()
        self._metrics = self._ranks.lead(lambda: self._write(weights, state, values, tested))

    def _write(
        self,
        weights: dict[str, torch.Tensor],
        state: dict[str, Any],
        values: dict[str, float] | None,
        tested: bool,
    ) -> dict[str, float]:
        settings = self._settings
        averaged = bool(settings.average) and self._step == self._steps
        try:
            network = build_network(
                self._shape, self._planes, weights | state["average"] if averaged else weights
            )
        except ValueError as error:
            raise self._diverged(self._step) from error
        if averaged and not settings.qat:
            size = settings.batch_size // self._ranks.size // settings.micro_batches
            count = -(-min(_NORM_POSITIONS, len(self._dataset)) // size)
            loader = Loader(
                self._dataset,
                dataclasses.replace(settings, batch_size=size),
                hand_planes=self._planes,
            )
            validation.recompute_norms(network, loader.batches(0, count), self._device)
        checkpoint = Checkpoint(network, state, self._ranges, self._symmetric)
        metrics, is_best = self._metrics, False
        if tested and self._test is not None:
            metrics = validation.measure(checkpoint, self._test, self._device)
            is_best = self._note_if_best(metrics, self._test)
        state |= {
            "warm_up_steps": self._warm_up_steps,
            "best": self._best,
            "tests_apart": self._apart,
            "run": self._identity,
            "step": self._step,
            "steps": self._steps,
            "losses": self._losses,
            "test": metrics,
        }
        if values:  # ahead of last.pt, since a resumed run can drop a row but not make one up
            self._record(values | (metrics if tested else {}))
        if is_best:  # first, so that last.pt never tells of a best.pt that is not there
            save_checkpoint(self._path.with_name("best.pt"), checkpoint)
        save_checkpoint(self._path, checkpoint)
        return metrics

    def _note_if_best(self, metrics: dict[str, float], test: Samples) -> bool:
        """Losses compare only on the same positions, so other test data starts afresh."""
        loss = metrics["test_policy_loss"] + metrics.get("test_value_loss", 0)
        digest = zlib.crc32(hashed_bytes(test.positions))
        if self._best.get("test") == digest and self._best["loss"] <= loss:
            return False
        samples = self._step * self._settings.batch_size
        self._best = {"loss": loss, "test": digest, "samples": samples}
        return True

    def _resume(self, state: dict[str, Any]) -> None:
        try:
            self._learner.restore(state)
            self._step = int(state["step"])
            if not self._settings.samples:  # one pass, of which other test data may leave out more
                self._steps = max(self._steps, int(state["steps"]))
            check_range("its step", self._step, 0, self._steps)
            # A run that is trained further keeps the warm-up that it had.
            self._warm_up_steps = float(state["warm_up_steps"])
            self._best = dict(state["best"])
            policy_loss, value_loss = map(float, state["losses"])
            self._metrics = {str(name): float(x) for name, x in state["test"].items()}
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{self._path} is damaged: {first_line(error)}") from error
        self._losses = [policy_loss, value_loss]
