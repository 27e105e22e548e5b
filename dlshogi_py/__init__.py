"""A shogi engine that trains, quantises and plays dlshogi-compatible networks in INT8.

The names in `__all__` are the public API. They load on first use, so that the USI engine can
answer `usi` before NumPy or an inference runtime is imported.
"""

import importlib
import os
from typing import TYPE_CHECKING

__version__ = "0.4.0"

# Both runtimes send telemetry unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

if TYPE_CHECKING:
    from dlshogi_py.arena.api import play_match as play_match
    from dlshogi_py.calibration.pipeline import calibrate as calibrate
    from dlshogi_py.data.api import Samples as Samples
    from dlshogi_py.data.convert import convert as convert
    from dlshogi_py.data.games import read_games as read_games
    from dlshogi_py.engine.analysis import Analysis as Analysis
    from dlshogi_py.engine.analysis import Candidate as Candidate
    from dlshogi_py.engine.api import Engine as Engine
    from dlshogi_py.generate.labelling.run import relabel as relabel
    from dlshogi_py.generate.selfplay.run import self_play as self_play
    from dlshogi_py.inference.api import Network as Network
    from dlshogi_py.inference.api import evaluate as evaluate
    from dlshogi_py.rules.board import Board as Board
    from dlshogi_py.rules.board import Outcome as Outcome
    from dlshogi_py.training.api import train as train
    from dlshogi_py.training.export import export as export
    from dlshogi_py.util.errors import UserError as UserError
else:
    _HOMES = {
        "Analysis": "engine.analysis",
        "Board": "rules.board",
        "Candidate": "engine.analysis",
        "Engine": "engine.api",
        "Outcome": "rules.board",
        "UserError": "util.errors",
        "calibrate": "calibration.pipeline",
        "convert": "data.convert",
        "export": "training.export",
        "train": "training.api",
        "Network": "inference.api",
        "Samples": "data.api",
        "evaluate": "inference.api",
        "play_match": "arena.api",
        "read_games": "data.games",
        "relabel": "generate.labelling.run",
        "self_play": "generate.selfplay.run",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
