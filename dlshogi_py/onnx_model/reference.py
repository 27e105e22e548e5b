"""Runs a graph in ONNX Runtime, for statistics and as the reference for errors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from dlshogi_py.onnx_model.graph import INPUTS, OUTPUTS
from dlshogi_py.rules.features import LABELS
from dlshogi_py.rules.planes import unpack_planes
from dlshogi_py.util.errors import UserError, first_line

BATCH_SIZE = 32
Tensors = dict[str, NDArray[np.float32]]


def session_options(*, threads: int) -> Any:
    import onnxruntime  # a start from the cache does without it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors reach us as exceptions
    # Spinning threads would take cores from the search and from other engines.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_session(model: onnx.ModelProto, *, threads: int = 0, optimize: bool = True) -> Any:
    import onnxruntime

    options = session_options(threads=threads)
    # Or it would replace Q/DQ pairs with integer kernels, whose arithmetic differs.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            enable_fallback=False,  # it is announced on stdout, which belongs to USI or JSON
        )
    except Exception as error:  # its exception types share no base class
        raise UserError(f"ONNX Runtime cannot load the model: {first_line(error)}") from error


def run_session(
    session: Any, names: Sequence[str], feed: Mapping[str, NDArray[Any]]
) -> list[NDArray[Any]]:
    try:
        return list(session.run(list(names), feed))
    except Exception as error:
        raise UserError(f"the model does not run: {first_line(error)}") from error


def fixed_batches(
    packed: NDArray[np.uint8], hand_planes: int, size: int = BATCH_SIZE
) -> Iterator[tuple[int, Tensors]]:
    """Inputs of one shape, each with its count of real rows: repeats fill the last."""
    for start in range(0, len(packed), size):
        rows = packed[start : start + size]
        planes = unpack_planes(np.resize(rows, (size, rows.shape[1])), hand_planes)
        yield len(rows), dict(zip(INPUTS, planes, strict=True))


def without_repeats(values: NDArray[Any], count: int, size: int = BATCH_SIZE) -> NDArray[Any]:
    """A transformer's tensor may not have the batch first. Its repeats stay, and do no harm."""
    return values[:count] if len(values) == size else values


class Reference:
    """Computes named tensors of a graph exactly as written, always in batches of one shape."""

    def __init__(
        self,
        model: onnx.ModelProto,
        names: Sequence[str] = OUTPUTS,
        threads: int = 0,
        *,
        optimize: bool = False,
    ) -> None:
        """`optimize` is quicker, but may fuse away any tensor other than the graph's outputs."""
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        known = {output.name for output in model.graph.output}
        exposed.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in known)
        self._session = open_session(exposed, threads=threads, optimize=optimize)
        self._names = list(names)
        shape = next(i.shape for i in self._session.get_inputs() if i.name == "input2")
        self._batch_size = shape[0] if isinstance(shape[0], int) else BATCH_SIZE
        self._hand_planes = shape[1]

    def batches(self, packed: NDArray[np.uint8]) -> Iterator[Tensors]:
        for count, feed in fixed_batches(packed, self._hand_planes, self._batch_size):
            values = run_session(self._session, self._names, feed)
            yield {
                name: without_repeats(x, count, self._batch_size)
                for name, x in zip(self._names, values, strict=True)
            }

    def run(self, packed: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Policy logits [n, 2187] and win rates [n]."""
        parts = list(self.batches(packed))
        policy, value = (np.concatenate([part[name] for part in parts]) for name in OUTPUTS)
        if policy.shape != (len(packed), LABELS) or value.size != len(packed):
            raise UserError(f"the model does not give {LABELS} logits and one win rate a position")
        return policy, value.reshape(-1)
