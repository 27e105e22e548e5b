"""Where a run starts: its folder's checkpoint, the weights of `init`, or random ones."""

import dataclasses
import hashlib
from functools import partial
from pathlib import Path

import torch

from dlshogi_py import bundled
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.run_folder import RunFolder, Stored
from dlshogi_py.network.checkpoint import Checkpoint, load_checkpoint
from dlshogi_py.network.names import ATTENTION_FAMILIES, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.network.weight_files import open_weights
from dlshogi_py.rules.planes import HAND_PLANES, NYUGYOKU_HAND_PLANES
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.qat import measure_ranges
from dlshogi_py.training.settings import DEFAULT_NETWORK, FREE, TrainingSettings
from dlshogi_py.training.step import unpack
from dlshogi_py.util.errors import UserError

_RANGE_POSITIONS = 1024


def first_network(settings: TrainingSettings) -> PolicyValueNetwork:
    if not settings.init:
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            planes = NYUGYOKU_HAND_PLANES if settings.nyugyoku else HAND_PLANES
            return PolicyValueNetwork(parse_name(settings.network or DEFAULT_NETWORK), planes)
    network = open_weights(settings.init[0], settings.network or None).network
    if settings.nyugyoku and network.hand_planes != NYUGYOKU_HAND_PLANES:
        raise UserError(f"{settings.init[0]} does not take the nyugyoku planes")
    if settings.qat and (family := network.shape.family) in ("wideresnet", *ATTENTION_FAMILIES):
        raise UserError(f"qat takes a resnet or a senet; use `calibrate` for {family}")
    return network


def first_ranges(
    network: PolicyValueNetwork, settings: TrainingSettings, dataset: Dataset
) -> tuple[float, ...]:
    if not settings.qat:
        return ()
    sized = dataclasses.replace(settings, batch_size=_RANGE_POSITIONS)
    batch = Loader(dataset, sized, hand_planes=network.hand_planes).batch(0)
    return measure_ranges(network, unpack(torch.from_numpy(batch.packed), network.hand_planes))


def identity_of(
    settings: TrainingSettings,
    dataset: Dataset,
    first: PolicyValueNetwork,
    teacher_sha256: str | None = None,
) -> dict[str, object]:
    """What must stay the same for a run to resume. Files count by content, not by path."""
    digest = hashlib.sha256()
    for tensor in first.state_dict().values() if settings.init else ():
        digest.update(tensor.numpy().tobytes())
    files: dict[str, object] = {
        "data": dataset.digest,
        "init": digest.hexdigest(),
        "network": first.shape.name,
    }
    # With no teacher both are None, as they read in a run from before there were teachers.
    files |= {
        "teacher": teacher_sha256,
        "teacher_weight": teacher_sha256 and settings.teacher_weight,
    }
    return {k: v for k, v in (dataclasses.asdict(settings) | files).items() if k not in FREE}


def open_run(folder: Path, dataset: Dataset, first: PolicyValueNetwork) -> RunFolder:
    defaults = identity_of(TrainingSettings(), dataset, first)
    migrate = partial(migrations.training, dataset=dataset, defaults=defaults)
    return RunFolder(folder / "last.pt", migrate, read=_read_run)


def _read_run(path: Path) -> Stored:
    checkpoint = load_checkpoint(path) if path.exists() else None
    # A run that stopped before it saved a step has nothing to lose.
    if checkpoint is None or checkpoint.training.get("step") == 0:
        return {}
    if not isinstance(settings := checkpoint.training.get("run"), dict):
        raise UserError(f"{path} holds no run to resume; choose another folder")
    return {"settings": settings, "checkpoint": checkpoint}


def earlier_run(run: RunFolder, identity: dict[str, object], steps: int) -> Checkpoint | None:
    """It may have had fewer `steps`, and is then trained further."""
    run.refuse_strangers(["best.pt", "metrics.csv"])
    checkpoint: Checkpoint | None = run.stored.get("checkpoint")
    if checkpoint and isinstance(had := checkpoint.training.get("steps"), int) and steps >= had:
        run.stored["settings"]["samples"] = identity["samples"]
    other_init = run.settings.get("init") != identity["init"]
    remedy = (
        "repeat its command and data, with as many samples or more, or choose another folder, "
        f"where --init {run.path.parent} starts from its weights"
    )
    run.check(identity, remedy=remedy + bundled.upgrade_advice([identity["network"]] * other_init))
    return checkpoint
