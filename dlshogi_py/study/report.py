"""A study as one page that can be published as it is. It names files, but no folder."""

import dataclasses
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from dlshogi_py import bundled
from dlshogi_py.arena.match_engines import release_changes
from dlshogi_py.study.measurements import CompareSettings
from dlshogi_py.study.verdict import (
    busy_share,
    elo_text,
    findings,
    float_side,
    is_reliable,
    is_simulated,
)
from dlshogi_py.util.display import render_page
from dlshogi_py.util.errors import counts_text

Study = Mapping[str, Any]
_FLAGS = (
    *("data", "test_data", "openings", "backend"),
    *("nodes", "node_games", "byoyomi", "time_games", "seed"),
)


def _command(study: Study, model: str) -> str:
    words = ["dlshogi-py", "compare", *[model] * (study["settings"]["model"] != bundled.sha256())]
    for field in dataclasses.fields(CompareSettings):
        value = study["settings"][field.name]
        if value in (field.default, []):
            continue
        if field.name in _FLAGS:
            values = value if isinstance(value, list) else [str(value)]
            words += [f"--{field.name.replace('_', '-')}", *values]
        else:
            words += ["--set", f"{field.name}={value}".lower()]
    return shlex.join([*words, "-o", "study"])


def _layer_kind(layer: Mapping[str, Any]) -> str:
    shape = layer["weights"]
    if layer["operator"] == "Conv" and len(shape) == 4:
        return f"{shape[2]}x{shape[3]} convolution, {shape[1]} to {shape[0]} channels"
    return f"dense layer, {' by '.join(map(str, shape))}" if shape else "product of two activations"


def _layers(study: Study) -> list[dict[str, Any]]:
    errors = {row["name"]: row["policy_kl"] for row in study["layer_errors"]}
    numbers, total = {name: n for n, name in enumerate(errors, 1)}, sum(errors.values()) or 1
    return [
        layer
        | {"number": numbers.get(layer["name"]), "kind": _layer_kind(layer)}
        | {"share": errors.get(layer["name"], 0) / total}
        for layer in study["calibration"]["layers"]
    ]


def render_report(study: Study) -> bytes:
    from dlshogi_py.study.charts import CHARTS, svg_chart  # matplotlib is slow to import

    sides, layers = [study["sides"][name] for name in ("int8", "fp16")], _layers(study)
    files = [PurePath(side["model"]).name for side in sides]
    matches = [study["equal_time"], study["equal_nodes"]]
    return render_page(
        "study/report.html",
        study=study,
        sides=sides,
        files=files,
        matches=matches,
        layers=layers,
        commonest_layer=Counter(layer["kind"] for layer in layers).most_common(1)[0],
        findings=findings(study),
        command=_command(study, files[1]),
        charts={caption: svg_chart(draw, study) for caption, draw in CHARTS.items()},
        floats=float_side(study),
        simulated=is_simulated(study),
        busy=list(map(busy_share, sides)),
        releases=[release_changes(match["releases"]) for match in matches],
        is_reliable=is_reliable,
        elo_text=elo_text,
        counts_text=counts_text,
    )
