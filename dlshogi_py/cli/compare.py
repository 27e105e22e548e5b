from pathlib import Path

import click

from dlshogi_py.cli import flags, output


@flags.command("compare", "model.onnx --quick -o runs/study")
@click.argument("model", type=flags.PATH, required=False)
@click.option("--quick", is_flag=True, help="About two minutes; too few games to resolve much.")
@click.option("--recipe", type=flags.PATH, help="A TOML file of these and calibrate's settings.")
@click.option("--data", type=flags.PATH, multiple=True, help="To calibrate on.")
@click.option("--test-data", type=flags.PATH, multiple=True, help="To measure the error on.")
@click.option("--openings", type=flags.PATH, help="As for match.")
@flags.backend
@click.option("--nodes", type=int, help="A move, at equal nodes. Default: 100.")
@click.option("--node-games", type=int, help="Default: 600.")
@click.option("--byoyomi", type=int, metavar="MS", help="A move, at equal time. Default: 100.")
@click.option("--time-games", type=int, help="Default: 200.")
@click.option("--seed", type=int)
@click.option(
    "-o", "--output", "folder", type=flags.PATH, required=True, help="The study's folder."
)
@flags.as_json
def command(
    model: Path | None,
    quick: bool,
    recipe: Path | None,
    folder: Path,
    as_json: bool,
    **settings: object,
) -> None:
    """Measure INT8 against FP16 for MODEL, or the bundled network: error, speed and strength."""
    from dlshogi_py.study.compare import QUICK, compare

    given = {name: value for name, value in settings.items() if value not in (None, ())}
    with output.progress_bar() as progress:
        study = compare(
            model, folder, recipe, {**(QUICK if quick else {}), **given}, progress, output.note
        )
    if as_json:
        output.show(study, as_json)
    else:
        click.echo(f"The report is {study['report']}\n{study['verdict']}")
