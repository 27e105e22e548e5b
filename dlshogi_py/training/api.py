"""`train`: games to a checkpoint. Importable without torch."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dlshogi_py.training.cpu.process import let_idle_threads_sleep
from dlshogi_py.training.settings import TrainingSettings
from dlshogi_py.util.errors import require
from dlshogi_py.util.files import StrPath, refuse_overwriting, weights_file
from dlshogi_py.util.notes import Notify, Progress, ignore, reporting
from dlshogi_py.util.recipes import load_settings


def train(
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress | None = None,
    notify: Notify | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Train into `output`/last.pt, resuming it if it is there. `settings` override the recipe."""
    with reporting(progress, notify):
        chosen = load_settings(TrainingSettings, recipe, settings)
        return run_training(chosen, Path(output))


def run_training(settings: TrainingSettings, folder: Path) -> dict[str, Any]:
    settings.check()
    for source in map(weights_file, (*settings.init, *settings.teacher)):
        for name in ("last.pt", "best.pt"):
            refuse_overwriting(source, folder / name)
    let_idle_threads_sleep()
    require("torch", "train")
    from dlshogi_py.training.devices import pick_device
    from dlshogi_py.training.distributed import join_ranks
    from dlshogi_py.training.trainer import Trainer

    device = pick_device(settings.device, "fp32" if settings.qat else settings.precision)
    with device.in_use(), join_ranks(device.torch, settings.shard) as ranks, ExitStack() as stack:
        if ranks.rank > 0:
            stack.enter_context(reporting(ignore, ignore))
        return Trainer(settings, folder, device, ranks, stack).run()
