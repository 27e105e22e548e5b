"""A shogi engine that trains, quantises and plays dlshogi-compatible networks in INT8.

The names in `__all__` are the public API. They load on first use, so that the USI engine can
answer `usi` before NumPy or an inference runtime is imported.
"""

import importlib
import os
from typing import TYPE_CHECKING

__version__ = "0.4.0.dev0"

# Both runtimes send telemetry unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

__all__ = [
    "Analysis",
    "Board",
    "Candidate",
    "Engine",
    "Network",
    "Outcome",
    "Samples",
    "UserError",
    "calibrate",
    "convert",
    "evaluate",
    "export",
    "play_match",
    "read_games",
    "relabel",
    "self_play",
    "train",
]

if TYPE_CHECKING:
    from dlshogi_py.calibration.pipeline import calibrate
    from dlshogi_py.data.convert import convert
    from dlshogi_py.engine.analysis import Analysis, Candidate
    from dlshogi_py.errors import UserError
    from dlshogi_py.labelling.run import relabel
    from dlshogi_py.library.engine import Engine
    from dlshogi_py.library.games import read_games
    from dlshogi_py.library.matches import play_match
    from dlshogi_py.library.network import Network, evaluate
    from dlshogi_py.library.samples import Samples
    from dlshogi_py.rules.board import Board, Outcome
    from dlshogi_py.selfplay.run import self_play
    from dlshogi_py.training.api import train
    from dlshogi_py.training.export import export
else:
    _HOMES = {
        "Analysis": "engine.analysis",
        "Board": "rules.board",
        "Candidate": "engine.analysis",
        "Engine": "library.engine",
        "Outcome": "rules.board",
        "UserError": "errors",
        "calibrate": "calibration.pipeline",
        "convert": "data.convert",
        "export": "training.export",
        "train": "training.api",
        "Network": "library.network",
        "Samples": "library.samples",
        "evaluate": "library.network",
        "play_match": "library.matches",
        "read_games": "library.games",
        "relabel": "labelling.run",
        "self_play": "selfplay.run",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
