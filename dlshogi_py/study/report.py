"""A study as one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import PurePath
from typing import Any

from dlshogi_py.arena.releases import release_changes
from dlshogi_py.errors import counts_text
from dlshogi_py.study.verdict import busy_share, elo_text, float_side, is_simulated

_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; max-width: 66em; margin: 2em auto; padding: 0 1em;
  color: #1f2937; background: white; overflow-wrap: anywhere }
.verdict { font-size: 1.15em; background: #eef4fb; border-left: 4px solid #1668b0; padding: 1em }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24em, 100%), 1fr)) }
figure { margin: 1em 1em 0 0 } figcaption { font-weight: 600 } svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0;
  border-bottom: 1px solid #e5e7eb }
"""


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "\n".join([line(header, "th") * bool(header), *(line(row, "td") for row in rows)])
    return f"<h2>{title}</h2>\n<table>\n{body}\n</table>"


def _range(spread: Mapping[str, float], form: str) -> str:
    return f"{spread['median']:{form}} ({spread['least']:{form}} to {spread['most']:{form}})"


def _strength(study: Mapping[str, Any]) -> str:
    columns = [
        [
            match["limit"],
            f"{match['wins']}, {match['draws']}, {match['losses']}",
            elo_text(match),
            f"{match['los']:.1%}",
            counts_text(match["endings"]),
            *map(counts_text, match["faults"]),
            match["duplicates"],
        ]
        for match in (study["equal_time"], study["equal_nodes"])
    ]
    labels = ["Limit", "Wins, draws, losses", "Difference", "Likelihood that INT8 is stronger"]
    labels += ["Endings", "INT8's forfeits", "FP16's forfeits", "Duplicate games"]
    timed = "simulated, so it shows nothing" if is_simulated(study) else "what you gain"
    header = ["", f"Equal time: {timed}", "Equal nodes: what quantising costs"]
    rows = list(zip(labels, *columns, strict=True))
    changes = [release_changes(study[key]["releases"]) for key in ("equal_time", "equal_nodes")]
    rows += [("Releases", *map("; ".join, changes))] * any(changes)
    return _table("Strength of INT8", header, rows)


def _speed(study: Mapping[str, Any]) -> str:
    named = [("Search, playouts a second", study["nps"])]
    named += [(f"Evaluations a second, batch {row['batch_size']}", row) for row in study["batches"]]
    rows = [
        [
            name,
            _range(row["int8"], ",.0f"),
            _range(row["fp16"], ",.0f"),
            _range(row["ratio"], ".2f"),
        ]
        for name, row in named
    ]
    shares = [busy_share(study["sides"][name]) for name in ("int8", "fp16")]
    if None not in shares:
        label = "Search's evaluations, as a share of the device's own rate"
        rows.insert(1, [label, *(f"{share:.0%}" for share in shares), ""])
    title = "Speed of a simulation, and not of real INT8" if is_simulated(study) else "Speed"
    return _table(title, ["Median (range)", "INT8", float_side(study), "Ratio"], rows)


def _errors(study: Mapping[str, Any]) -> str:
    sides = [study["sides"][name]["errors"] for name in ("int8", "fp16")]
    rows = [
        [label, *(f"{side[key]:{form}}" for side in sides)]
        for label, key, form in (
            ("Same best move", "best_move_agreement", ".1%"),
            ("Policy KL", "policy_kl", ".6f"),
            ("Win-rate error, mean", "value_error_mean", ".2%"),
            ("Win-rate error, 99th percentile", "value_error_p99", ".2%"),
            ("Win-rate error, largest", "value_error_max", ".2%"),
        )
    ]
    header = [f"{sides[0]['positions']:,} positions not calibrated on", "INT8", float_side(study)]
    return _table("Error against FP32", header, rows)


def _method(study: Mapping[str, Any]) -> str:
    record, settings = study["calibration"], study["settings"]
    errors = {row["name"]: row["policy_kl"] for row in study["layer_errors"]}
    numbers = {name: number for number, name in enumerate(errors, 1)}
    rows = [
        [
            f"{numbers[x['name']]}. {x['name']}" if x["name"] in numbers else x["name"],
            x["precision"] + (f" ({x['reason']})" if x["reason"] else ""),
            f"{errors[x['name']]:.6f}" if x["name"] in errors else "",
        ]
        for x in record["layers"]
    ]
    about = (
        f"Calibrated on {record['positions'] - record['errors']['positions']:,} positions of "
        f"{', '.join(record['data']) or 'the bundled set'}, with {record['method']} ranges and "
        f"equalising {'on' if record['equalize'] else 'off'}. Games start from "
        f"{', '.join(settings['openings']) or 'generated openings'} and are drawn after move "
        f"{settings['max_moves']}. Speeds are from {settings['rounds']} runs of each side. "
        f"The seed is {settings['seed']}."
    )
    table = _table("Method", ["Layer", "Precision", "Policy KL if it alone is INT8"], rows)
    return f"{table}\n<p>{escape(about)}</p>"


def _what_ran(study: Mapping[str, Any]) -> str:
    sides, computer = study["sides"].values(), study["computer"]
    rows = [
        ["Precision that ran", *(side["precision"] for side in sides)],
        ["Form of INT8", *(side["form"] or "" for side in sides)],
        ["Back end", *(side["backend"] for side in sides)],
        ["Device", *(side["device"] for side in sides)],
        ["Model", *(PurePath(side["model"]).name for side in sides)],
        ["SHA-256", *(side["model_sha256"] for side in sides)],
    ]
    versions = ", ".join(f"{name} {version}" for name, version in computer["versions"].items())
    about = f"{computer['processor']}, {computer['cores']} cores, {computer['system']}. {versions}."
    return f"{_table('What ran', ['', 'INT8', 'FP16'], rows)}\n<p>{escape(about)}</p>"


def render_report(study: Mapping[str, Any]) -> str:
    from dlshogi_py.study.charts import CHARTS, svg_chart  # matplotlib is slow to import

    title = escape(f"INT8 against FP16: {PurePath(study['sides']['fp16']['model']).name}")
    figures = (
        f"<figure><figcaption>{caption}</figcaption>{svg_chart(draw, study)}</figure>"
        for caption, draw in CHARTS.items()
    )
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
            f'<p class="verdict">{escape(study["verdict"])}</p>',
            f'<div class="charts">{"".join(figures)}</div>',
            *(section(study) for section in (_strength, _speed, _errors, _what_ran, _method)),
            "</html>\n",
        ]
    )
