"""`export`: a file of weights to ONNX, or to dlshogi's .npz. Importable without torch."""

import os
from pathlib import Path

from dlshogi_py.util.errors import UserError, require
from dlshogi_py.util.files import StrPath, refuse_overwriting, write_whole
from dlshogi_py.util.notes import Notify, watchers

MAX_FIXED_BATCH = 4096


def export(
    checkpoint: StrPath,
    output: StrPath,
    *,
    network: str | None = None,
    fixed_batch: int | None = None,
    averaged: bool = False,
    notify: Notify | None = None,
) -> dict[str, object]:
    """Write one file with dlshogi's tensor names. `network`, if given, must match."""
    notify = notify or watchers()[1]
    if fixed_batch is not None and not 1 <= fixed_batch <= MAX_FIXED_BATCH:
        raise UserError(f"a fixed batch is from 1 to {MAX_FIXED_BATCH}, not {fixed_batch}")
    source, target = Path(checkpoint), Path(output)
    source = source / "last.pt" if source.is_dir() else source
    refuse_overwriting(source, target)
    require("torch", "train")
    require("onnxscript", "train")
    from dlshogi_py.network.tracing import to_onnx
    from dlshogi_py.network.weight_files import as_npz, open_weights
    from dlshogi_py.training.qat import with_qdq

    if target.suffix.lower() in (".pt", ".pth", ".ckpt"):
        raise UserError(f"{target}: the output is an .onnx file, or an .npz for dlshogi's trainer")
    loaded = open_weights(source, network, averaged=averaged)
    name, is_npz = loaded.network.shape.name, target.suffix.lower() == ".npz"
    int8 = bool(loaded.ranges) and not is_npz
    if fixed_batch is not None and (is_npz or int8):
        raise UserError(f"an {'.npz' if is_npz else 'INT8'} file has no fixed batch")
    if is_npz:
        content, name = as_npz(loaded.network, network)
    else:
        model = to_onnx(loaded.network, fixed_batch)
        content = (with_qdq(model, loaded) if int8 else model).SerializeToString()
    step, steps = loaded.training.get("step"), loaded.training.get("steps")
    unfinished = source.name != "best.pt"  # that one is chosen from the middle on purpose
    if unfinished and isinstance(step, int) and isinstance(steps, int) and step < steps:
        notify(f"{source} is of an unfinished run: step {step:,} of {steps:,}")
    replaced = os.path.isfile(target)  # noqa: PTH113 (pathlib's may raise)
    write_whole(target, content)
    if replaced:
        ini = Path(f"{target}.ini")
        notify(f"replaced {target}" + f"; {ini} now applies to the new model" * ini.is_file())
    return {
        "output": str(output),
        "network": name,
        "parameters": sum(parameter.numel() for parameter in loaded.network.parameters()),
        "fixed_batch": fixed_batch,
        "precision": "int8" if int8 else "fp32",
    }
