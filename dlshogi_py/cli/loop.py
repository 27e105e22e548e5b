from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output


@flags.command("loop", "training/loop-laptop.toml -o runs/loop")
@click.argument("recipe", type=flags.PATH)
@click.option("--generations", type=int, help="In all, with those that the folder has.")
@click.option("--seed", type=int)
@flags.ray
@click.option("-o", "--output", "folder", type=flags.PATH, required=True, help="The run's folder.")
@flags.as_json
def command(recipe: Path, folder: Path, as_json: bool, **given: Any) -> None:
    """Learn by self-play: play, train, export, calibrate, gate; again. It resumes at any stage."""
    from dlshogi_py.learning.loop import loop

    with output.progress_bar() as progress:
        result = loop(recipe, folder, progress=progress, notify=output.note, **given)
    output.show(result, as_json)
