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
    from dlshogi_py import evaluate

    with output.progress_bar() as progress:
        result = evaluate(
            data,
            model=model,
            backend=backend or "auto",
            precision=precision or "auto",
            progress=progress,
            notify=output.note,
        )
    output.show(result, as_json)
