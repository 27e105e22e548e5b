"""What a training run can be told; docs/training.md explains each setting."""

from dataclasses import dataclass
from pathlib import Path

from dlshogi_py.errors import UserError
from dlshogi_py.network.names import parse_name
from dlshogi_py.recipes import check_choice, check_range

DEFAULT_NETWORK = "resnet4x64_fcl64_relu"
OPTIMIZERS = ("adamw", "muon", "sgd")
PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int16")


@dataclass(frozen=True)
class TrainingSettings:
    data: tuple[Path, ...] = ()
    test_data: tuple[Path, ...] = ()
    network: str = ""  # that of `init`, or else the default
    init: tuple[Path, ...] = ()  # at most one
    samples: int = 0  # 0 is one pass over the data
    batch_size: int = 256  # of all ranks together
    optimizer: str = "adamw"
    learning_rate: float = 0.003
    warm_up: float = 0.03  # this and the next are shares of the run
    decay: float = 0.6
    weight_decay: float = 0.01
    clip: float = 10.0
    average: int = 0  # steps that the averaged weights remember
    policy_temperature: float = 1.0
    score_weight: float = 0.7  # the score's share of the value target; the rest is the result
    score_scale: float = 0.0  # 0 fits it
    value_loss_weight: float = 1.0  # the policy loss has 1
    mirror: bool = True
    nyugyoku: bool = False
    qat: bool = False
    teacher: tuple[Path, ...] = ()  # at most one
    teacher_weight: float = 0.95  # its share of the targets
    logit_loss_weight: float = 0.0  # see logit_loss.py
    seed: int = 0
    # The rest say how to compute, not what, so they may change when a run resumes.
    test_interval: int = 0  # samples; 0 tests at each save
    device: str = "auto"
    precision: str = "auto"
    micro_batches: int = 1
    shard: int = 1
    compile: bool = False
    cpu_kernels: bool = True
    cuda_graph: bool = True

    def check(self) -> None:
        if not self.data:
            raise UserError("no training data: give --data FILE..., or `data` in the recipe")
        if len(self.init) > 1:
            raise UserError("init names one file of weights")
        if len(self.teacher) > 1:
            raise UserError("teacher names one model")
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
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        check_choice("precision", self.precision, PRECISIONS)
        for name, low, high in (
            ("samples", 0, 10**13),
            ("batch_size", 1, 65_536),
            ("learning_rate", 1e-9, 10),
            ("warm_up", 0, 1),
            ("decay", 0, 1),
            ("weight_decay", 0, 10),
            ("clip", 0, 10**9),
            ("average", 0, 10**6),
            ("policy_temperature", 0, 100),
            ("score_weight", 0, 1),
            ("score_scale", 0, 100_000),
            ("value_loss_weight", 0, 1000),
            ("teacher_weight", 0, 1),
            ("logit_loss_weight", 0, 1000),
            ("test_interval", 0, 10**13),
            ("seed", 0, 2**32 - 1),
            ("micro_batches", 1, self.batch_size),
            ("shard", 1, 4096),
        ):
            check_range(name, getattr(self, name), low, high)
