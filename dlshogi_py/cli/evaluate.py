import dataclasses
from pathlib import Path

import click

from dlshogi_py.cli import flags, output


@flags.command("evaluate", "--data test.hcpe --model model.onnx --precision int8")
@click.option(
    "--data", type=flags.PATH, multiple=True, required=True, help="Anything that convert reads."
)
@flags.model
@flags.precision
@flags.backend
@flags.as_json
def command(
    data: tuple[Path, ...],
    model: Path | None,
    precision: str | None,
    backend: str | None,
    as_json: bool,
) -> None:
    """Measure how often a network names the move played, and the winner."""
    from dlshogi_py.data.readers import read_samples
    from dlshogi_py.inference.accuracy import measure_accuracy
    from dlshogi_py.inference.loading.load import load_evaluator
    from dlshogi_py.inference.request import Request

    with output.progress_bar() as progress:
        samples = read_samples(data, progress)
        request = Request(
            backend or "auto", precision or "auto", progress=progress, notify=output.note
        )
        with load_evaluator(model, request) as evaluator:
            accuracy = measure_accuracy(evaluator, samples, progress)
    info = dataclasses.asdict(evaluator.info)
    output.show({"positions": len(samples), **accuracy, **info}, as_json)
