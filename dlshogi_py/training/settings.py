"""What a training run can be told; docs/training.md explains each setting."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dlshogi_py import bundled
from dlshogi_py.network.names import parse_name
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.recipes import Files, Seed, Share, between, check_range, one_file

DEFAULT_NETWORK = "resnet4x64_fcl64_relu"
Optimizer = Literal["adamw", "muon", "sgd"]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int16"]
_SampleCount = Annotated[int, between(0, 10**13)]
# They say how to compute, and not what, so they may change when a run resumes.
FREE = (
    *("test_data", "test_interval", "device", "precision", "micro_batches"),
    *("shard", "compile", "cpu_kernels", "cuda_graph"),
)


@dataclass(frozen=True)
class TrainingSettings:
    data: Files = ()
    test_data: Files = ()
    network: str = ""  # that of `init`, or else the default
    init: Annotated[Files, one_file(bundled=bundled.WEIGHTS)] = ()
    samples: _SampleCount = 0  # 0 is one pass over the data
    batch_size: Annotated[int, between(1, 65_536)] = 256  # of all ranks together
    optimizer: Optimizer = "adamw"
    learning_rate: Annotated[float, between(1e-9, 10)] = 0.003
    warm_up: Share = 0.03  # this and the next are shares of the run
    decay: Share = 0.6
    weight_decay: Annotated[float, between(0, 10)] = 0.01
    clip: Annotated[float, between(0, 10**9)] = 10.0
    average: Annotated[int, between(0, 10**6)] = 0  # steps that the averaged weights remember
    policy_temperature: Annotated[float, between(0, 100)] = 1.0
    score_weight: Share = 0.7  # the score's share of the value target; the rest is the result
    score_scale: Annotated[float, between(0, 100_000)] = 0.0  # 0 fits it
    value_loss_weight: Annotated[float, between(0, 1000)] = 1.0  # the policy loss has 1
    mirror: bool = True
    nyugyoku: bool = False
    qat: bool = False
    teacher: Annotated[Files, one_file(bundled=bundled.NETWORK)] = ()
    teacher_weight: Share = 0.95  # its share of the targets
    logit_loss_weight: Annotated[float, between(0, 1000)] = 0.0  # see logit_loss.py
    seed: Seed = 0
    test_interval: _SampleCount = 0  # 0 tests at each save
    device: str = "auto"
    precision: Precision = "auto"
    micro_batches: int = 1
    shard: Annotated[int, between(1, 4096)] = 1
    compile: bool = False
    cpu_kernels: bool = True
    cuda_graph: bool = True

    def check(self) -> None:
        if not self.data:
            raise UserError("no training data: give --data FILE..., or `data` in the recipe")
        for name in ("teacher_weight", "logit_loss_weight"):
            if not self.teacher and getattr(self, name) != getattr(TrainingSettings, name):
                raise UserError(f"{name} needs a teacher")
        if self.test_interval and not self.test_data:
            raise UserError("test_interval needs test_data")
        if self.qat and not self.init:
            raise UserError("qat fine-tunes a trained network: give it with --init")
        if self.qat and self.precision not in ("auto", "fp32"):
            raise UserError("qat needs the precision fp32, to round as the INT8 file will")
        if self.optimizer == "muon" and self.shard > 1:
            raise UserError("muon needs whole weights; leave shard at 1, or choose adamw")
        parse_name(self.network or DEFAULT_NETWORK)
        check_range("micro_batches", self.micro_batches, 1, self.batch_size)
