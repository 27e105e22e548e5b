"""Where a run starts: its folder's checkpoint, the weights of `init`, or random ones."""

import dataclasses
import hashlib
from collections.abc import Callable
from pathlib import Path

import torch

from dlshogi_py import bundled
from dlshogi_py.data.dataset import Dataset
from dlshogi_py.data.samples import hashed_bytes
from dlshogi_py.errors import UserError
from dlshogi_py.network.checkpoint import Checkpoint, load_checkpoint
from dlshogi_py.network.names import ATTENTION_FAMILIES, parse_name
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.network.weight_files import open_weights
from dlshogi_py.recipes import differences
from dlshogi_py.rules.planes import HAND_PLANES, NYUGYOKU_HAND_PLANES
from dlshogi_py.run_folder import in_the_way
from dlshogi_py.training.loader import Loader
from dlshogi_py.training.qat import measure_ranges
from dlshogi_py.training.settings import DEFAULT_NETWORK, TrainingSettings
from dlshogi_py.training.step import unpack

_FREE = (
    "test_data",
    "test_interval",
    "device",
    "precision",
    "micro_batches",
    "shard",
    "compile",
    "cpu_kernels",
    "cuda_graph",
)
_RANGE_POSITIONS = 1024


def _names_0_2(settings: TrainingSettings) -> bool:
    """Whether `network` is the shape that `init = "bundled"` had in release 0.2."""
    shape = parse_name(settings.network or DEFAULT_NETWORK)
    return settings.init[0] == bundled.WEIGHTS and shape.name == "resnet4x96_fcl32_relu"


def first_network(
    settings: TrainingSettings, notify: Callable[[str], None] = lambda _: None
) -> PolicyValueNetwork:
    if not settings.init:
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            planes = NYUGYOKU_HAND_PLANES if settings.nyugyoku else HAND_PLANES
            return PolicyValueNetwork(parse_name(settings.network or DEFAULT_NETWORK), planes)
    name = settings.network or None
    network = open_weights(settings.init[0], None if _names_0_2(settings) else name).network
    if name and _names_0_2(settings) and network.shape != parse_name(name):
        notify(f"training {network.shape.name}, since the bundled network is no longer {name}")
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
    return {k: v for k, v in (dataclasses.asdict(settings) | files).items() if k not in _FREE}


def earlier_run(
    path: Path, identity: dict[str, object], dataset: Dataset, steps: int
) -> Checkpoint | None:
    """It may have had fewer `steps`, and is then trained further."""
    checkpoint = load_checkpoint(path) if path.exists() else None
    # A run that stopped before it saved a step has nothing to lose.
    if checkpoint is None or checkpoint.training.get("step") == 0:
        return None
    earlier = checkpoint.training.get("run")
    if not isinstance(earlier, dict):
        raise UserError(f"{path} holds no run to resume; choose another folder")
    if checkpoint.version == 1:
        earlier = _from_version_1(earlier, checkpoint.network, dataset)
    # Release 0.2 had neither setting.
    earlier = {"value_loss_weight": 1.0, "logit_loss_weight": 0.0} | earlier
    had = checkpoint.training.get("steps")
    if isinstance(had, int) and steps >= had:
        earlier = earlier | {"samples": identity["samples"]}
    if changed := differences(earlier, identity):
        models = {"init": identity["network"], "teacher": identity["teacher"]}
        advice = bundled.upgrade_advice([models.get(name) for name in changed])
        raise UserError(
            f"{path} is from a run with other settings ({', '.join(changed)}); "
            "repeat its command and data, with as many samples or more, or choose another "
            f"folder, where --init {path.parent} starts from its weights{advice}"
        )
    return checkpoint


def refuse_strangers(folder: Path) -> None:
    """For a new run. With last.pt beside them, those files are of a run that never got going."""
    for path in (folder / "best.pt", folder / "metrics.csv"):
        if path.exists() and not (folder / "last.pt").exists():
            raise in_the_way(path)


def _from_version_1(
    run: dict[str, object], network: PolicyValueNetwork, dataset: Dataset
) -> dict[str, object]:
    """It had fewer settings, and hashed the samples of all the files as one array."""
    digest, offset = hashlib.sha256(), 0
    for part in dataset.parts:
        for start in range(0, len(part.samples), 1 << 16):
            positions = part.samples.positions[start : start + (1 << 16)].copy()
            positions["first"] += offset
            digest.update(hashed_bytes(positions))
        offset += len(part.samples.candidates)
    for part in dataset.parts:
        digest.update(part.samples.candidates.view("u1").data)
    defaults = identity_of(TrainingSettings(), dataset, network)
    same_data = run.get("data") == digest.hexdigest()
    return (
        defaults
        | run
        | {"network": defaults["network"], "data": dataset.digest if same_data else ""}
    )
