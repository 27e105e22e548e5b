from pathlib import Path

import click

from dlshogi_py.cli import flags, output


@flags.command("launcher", "--model model.onnx -o my-engine")
@flags.model
@click.option("--options", type=flags.PATH, help="A file of NAME=VALUE lines.")
@click.option("-o", "--output", "target", type=flags.PATH, required=True, help="The script.")
@flags.as_json
def command(model: Path | None, options: Path | None, target: Path, as_json: bool) -> None:
    """Write a script to register in a GUI."""
    from dlshogi_py.engine.options import read_option_file
    from dlshogi_py.engine.tools.launcher import write_launcher
    from dlshogi_py.inference.loading.load import is_checkpoint
    from dlshogi_py.onnx_model.model import load_model

    if model is not None and not is_checkpoint(model):
        load_model(model)
    if options is not None:
        list(read_option_file(options, output.note))  # a mistake is easier to see here than there
    output.show({"launcher": str(write_launcher(target, model, options))}, as_json)
