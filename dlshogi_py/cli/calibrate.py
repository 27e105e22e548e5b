from pathlib import Path
from typing import Any

import click

from dlshogi_py.cli import flags, output

_ROW = "  {:<7}{:<14}{:<29} {}"
_ERRORS = (
    ("same best move", "best_move_agreement", ".1%"),
    ("policy KL", "policy_kl", ".5f"),
    ("win-rate error, mean", "value_error_mean", ".2%"),
    ("win-rate error, 99th percentile", "value_error_p99", ".2%"),
    ("win-rate error, largest", "value_error_max", ".2%"),
)


@flags.command("calibrate", "model.onnx -o model.int8.onnx")
@click.argument("model", type=flags.PATH, required=False)
@click.option("--data", type=flags.PATH, multiple=True, help="Default: the bundled positions.")
@click.option("--method", help="minmax, percentile, headroom, entropy or mse.")
@click.option("--positions", type=int, help="How many to draw.")
@click.option("--seed", type=int)
@click.option("--equalize/--no-equalize", default=None, help="Even out channels. Default: on.")
@click.option(
    "--max-kl", type=float, help="Leave layers in float to stay within this; 0 is no limit."
)
@click.option("--max-value-error", type=float, help="Likewise: 0.02 is 2 points of win rate.")
@click.option("--recipe", type=flags.PATH, help="A TOML file of these settings.")
@click.option("-o", "--output", "target", type=flags.PATH, required=True, help="The INT8 file.")
@flags.as_json
def command(
    model: Path | None,
    data: tuple[Path, ...],
    recipe: Path | None,
    target: Path,
    as_json: bool,
    **settings: object,
) -> None:
    """Quantise MODEL, or the bundled network, to INT8 and measure what that costs."""
    from dlshogi_py import calibrate

    with output.progress_bar() as progress:
        record = calibrate(
            model,
            target,
            recipe=recipe,
            progress=progress,
            notify=output.note,
            data=data or None,
            **settings,
        )
    if as_json:
        output.show(record, as_json)
    else:
        click.echo(summary(record))


def summary(record: dict[str, Any]) -> str:
    errors, layers = record["errors"], record["layers"]
    return "\n".join(
        [
            _ROW.format("Layer", "Weights", "Precision", "Name"),
            *(_layer_line(layer) for layer in layers),
            f"{record['int8_share']:.0%} of the multiply-adds are INT8. "
            "Layers in float run as FP16 on a GPU, and as FP32 on a CPU.",
            f"Against FP32, on {errors['positions']} positions kept apart"
            + (":" if errors["positions"] >= 100 else " (too few to trust; raise --positions):"),
            *(f"  {label:<34}{errors[key]:8{form}}" for label, key, form in _ERRORS),
            f"Wrote {record['output']}, in the {record['form']} form",
        ]
    )


def _layer_line(layer: dict[str, Any]) -> str:
    shape = "x".join(map(str, layer["weights"]))
    precision = layer["precision"] + (f" ({layer['reason']})" if layer["reason"] else "")
    return _ROW.format(layer["operator"], shape, precision, layer["name"])
