from pathlib import Path

import click

from dlshogi_py.cli import flags, output


@flags.command("build", "model.onnx --precision int8")
@click.argument("model", type=flags.WEIGHTS, required=False)
@flags.precision
@flags.backend
@click.option("--batch-size", type=int, help="As DNN_Batch_Size will be.")
@click.option("--search-threads", type=int, help="As UCT_Threads will be.")
@click.option("--devices", help="As Devices will be.")
@flags.option
@flags.as_json
def command(
    model: Path | None,
    precision: str | None,
    backend: str | None,
    batch_size: int | None,
    search_threads: int | None,
    devices: str | None,
    pairs: tuple[str, ...],
    as_json: bool,
) -> None:
    """Build and cache the engine for MODEL, or the bundled network, ahead of play."""
    from dlshogi_py.engine.options import Options
    from dlshogi_py.engine.resources import request_for
    from dlshogi_py.inference.loading.prebuild import prebuild

    named = {
        "Backend": backend,
        "Precision": precision,
        "DNN_Batch_Size": batch_size,
        "UCT_Threads": search_threads,
        "Devices": devices,
    }
    given = {name: value for name, value in named.items() if value is not None}
    options = Options(flags.option_values(pairs) | given)
    path = model or options.text("DNN_Model") or None
    with output.progress_bar() as progress:
        result = prebuild(path, request_for(options, progress, output.note))
    output.show(result, as_json)
