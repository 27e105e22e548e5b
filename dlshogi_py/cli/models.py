"""The commands that make, build and measure a model."""

import dataclasses
from pathlib import Path
from typing import Any

import click

import dlshogi_py as api
from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Result, Shown, show

_ROW = "  {:<7}{:<14}{:<29} {}"
_ERRORS = (
    ("same best move", "best_move_agreement", ".1%"),
    ("policy KL", "policy_kl", ".5f"),
    ("win-rate error, mean", "value_error_mean", ".2%"),
    ("win-rate error, 99th percentile", "value_error_p99", ".2%"),
    ("win-rate error, largest", "value_error_max", ".2%"),
)


@flags.command("export", "runs/first/last.pt -o tuned.onnx")
@click.argument("checkpoint", type=flags.PATH)
@flags.output("An ONNX file, or an .npz for dlshogi's trainer.")
@click.option("--network", help="The network's name, where the file does not give all of it.")
@click.option("--fixed-batch", type=int, help="Default: a variable batch.")
@click.option("--averaged", is_flag=True, help="Take the averaged weights of a .pth or .ckpt.")
def export(checkpoint: Path, output: Path, **options: Any) -> Result:
    """Write a checkpoint, or dlshogi's .pth, .npz or .ckpt, as an ONNX model."""
    return api.export(checkpoint, output, **options)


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
@flags.assignments
@flags.output("The INT8 file.")
def calibrate(model: Path | None, output: Path, **settings: Any) -> Shown:
    """Quantise MODEL, or the bundled network, to INT8 and measure what that costs."""
    record = api.calibrate(model, output, **flags.given(settings))
    return Shown(record, summary(record))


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


@flags.command("build", "model.onnx --precision int8")
@click.argument("model", type=flags.WEIGHTS, required=False)
@flags.precision
@flags.backend
@click.option("--batch-size", "DNN_Batch_Size", type=int, help="As DNN_Batch_Size will be.")
@click.option("--search-threads", "UCT_Threads", type=int, help="As UCT_Threads will be.")
@click.option("--devices", "Devices", help="As Devices will be.")
@flags.option
def build(**engine: Any) -> Result:
    """Build and cache the engine for MODEL, or the bundled network, ahead of play."""
    from dlshogi_py.engine.options.values import Options
    from dlshogi_py.engine.resources import request_for
    from dlshogi_py.inference.loading.prebuild import prebuild

    options = Options(flags.engine_options(engine))
    return prebuild(options.model, request_for(options))


@flags.command("evaluate", "--data test.hcpe --model model.onnx --precision int8")
@click.option(
    "--data", type=flags.PATH, multiple=True, required=True, help="Anything that convert reads."
)
@flags.model
@flags.precision
@flags.backend
def evaluate(data: tuple[Path, ...], **network: Any) -> Result:
    """Measure how often a network names the move played, and the winner."""
    return api.evaluate(data, **flags.given(network))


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
@flags.assignments
@flags.output("The study's folder.")
def compare(
    model: Path | None, quick: bool, recipe: Path | None, output: Path, **settings: Any
) -> Shown:
    """Measure INT8 against FP16 for MODEL, or the bundled network: error, speed and strength."""
    from dlshogi_py.study.compare import QUICK, compare

    named = dict(settings["assignments"].pairs) if settings["assignments"] else {}
    short = {name: value for name, value in QUICK.items() if quick and name not in named}
    study = compare(model, output, recipe, short | flags.given(settings))
    return Shown(study, f"The report is {study['report']}\n{study['verdict']}")


@flags.command("doctor", "--model model.onnx")
@flags.model
def doctor(model: Path | None) -> Shown:
    """Test each back end on this computer, and name what mends those that fail."""
    from dlshogi_py.inference.loading.diagnosis import diagnose

    diagnosis = diagnose(model)
    return Shown(dataclasses.asdict(diagnosis), str(diagnosis), failed=not diagnosis.plays)


@flags.command("gpu-check", "-o report")
@click.option("--device", type=click.IntRange(0), default=0, help="The GPU's number.")
@click.option("--seconds", type=float, default=570, help="For all the parts.")
@click.option("--only", multiple=True, metavar="WORD...", help="The parts whose names hold one.")
@click.option("--stand-ins", is_flag=True, help="Try the check with no GPU.")
@click.option("-o", "--output", type=flags.PATH, default="build/gpu-check", help="A folder.")
def gpu_check(output: Path, **how: Any) -> None:
    """Test and time every back end that runs on this computer's GPU."""
    from dlshogi_py.gpu_check.run import check

    status, report = check(output, **how)
    show(Shown(report, f"{report['verdict']}\nWrote {output / 'gpu-check.json'} and gpu-check.md"))
    raise click.exceptions.Exit(status)
