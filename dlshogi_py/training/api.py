"""`train`: games to a checkpoint. Importable without torch."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dlshogi_py.extras import require
from dlshogi_py.files import StrPath, refuse_overwriting, weights_file
from dlshogi_py.progress import Progress, log_note, silent
from dlshogi_py.recipes import load_settings
from dlshogi_py.training.cpu.process import let_idle_threads_sleep
from dlshogi_py.training.settings import TrainingSettings


def train(
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] = log_note,
    **settings: object,
) -> dict[str, object]:
    """Train into `output`/last.pt, resuming it if it is there. `settings` override the recipe."""
    chosen = load_settings(TrainingSettings, None if recipe is None else Path(recipe), settings)
    return run_training(chosen, Path(output), progress, notify)


def run_training(
    settings: TrainingSettings, folder: Path, progress: Progress, notify: Callable[[str], None]
) -> dict[str, Any]:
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
            progress, notify = silent, lambda line: None
        return Trainer(settings, folder, device, ranks, progress, notify, stack).run()
