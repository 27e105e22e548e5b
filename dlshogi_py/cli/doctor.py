import dataclasses
from pathlib import Path

import click

from dlshogi_py.cli import flags, output


@flags.command("doctor", "--model model.onnx")
@flags.model
@flags.as_json
def command(model: Path | None, as_json: bool) -> None:
    """Test each back end on this computer, and name what mends those that fail."""
    from dlshogi_py.inference.loading.diagnosis import diagnose

    with output.progress_bar() as progress:
        diagnosis = diagnose(model, progress)
    if as_json:
        output.show(dataclasses.asdict(diagnosis), as_json)
    else:
        click.echo(str(diagnosis))
    if not diagnosis.plays:
        raise click.exceptions.Exit(1)
