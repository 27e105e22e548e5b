"""The engine's options. Those that dlshogi has keep its names, units and ranges."""

from dataclasses import dataclass, replace
from typing import Literal

from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.engine.options.folder_models import NONE
from dlshogi_py.inference.choices import BACKENDS, MAX_BATCH_SIZE, MAX_THREADS, PRECISIONS
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES

Value = bool | int | str
_MAX = 2**31 - 1


@dataclass(frozen=True)
class Option:
    name: str
    kind: Literal["check", "spin", "combo", "string", "filename"]
    default: Value
    help: str
    low: int = 0
    high: int = 0
    choices: tuple[str, ...] = ()
    # A change loads the network again, or its memory. Self-play and `book` take those that shape
    # the search, and store them with their runs.
    shapes: Literal["network", "memory", "search", "play"] = "play"


def _spin(name: str, default: int, low: int, high: int, help: str) -> Option:
    return Option(name, "spin", default, help, low, high)


def _shaping(what: Literal["network", "memory", "search"], *options: Option) -> list[Option]:
    return [replace(option, shapes=what) for option in options]


OPTIONS = (
    _spin("Level", 10, 1, 10, "strength, from a beginner's to full"),
    Option("Folder_Model", "combo", NONE, "a model in the folder `models`", choices=(NONE,)),
    Option("DNN_Model", "filename", "", "a model or a checkpoint; empty is the bundled network"),
    *_shaping(
        "network",
        Option("Backend", "combo", "auto", "what runs the network", choices=BACKENDS),
        Option("Precision", "combo", "auto", "of its arithmetic", choices=PRECISIONS),
        Option("Devices", "string", "0", "the GPUs to use, such as 0,1"),
        _spin("Threads", 0, 0, MAX_THREADS, "CPU cores in all; 0 is every core"),
        _spin("UCT_Threads", 0, 0, MAX_THREADS, "search threads; 0 is automatic"),
        _spin("DNN_Batch_Size", 0, 0, MAX_BATCH_SIZE, "the largest batch; 0 is automatic"),
        Option("Torch_Compile", "check", False, "let the torch back end compile"),
    ),
    *_shaping(
        "memory",
        _spin("USI_Hash", 1024, 8, 500_000, "MB for the tree, the cache and the mate table"),
        Option("Eval_Cache", "check", True, "keep the network's answers"),
    ),
    _spin("MultiPV", 1, 1, 593, "lines to show"),
    _spin("PV_Interval", 500, 0, _MAX, "ms between info lines; 0 shows only the last"),
    _spin("Eval_Coef", 756, 1, 10_000, "the scale of scores"),
    Option("USI_Ponder", "check", False, "think on the opponent's time"),
    Option("Stochastic_Ponder", "check", False, "ponder on all replies, not just the expected one"),
    _spin("Byoyomi_Margin", 0, 0, _MAX, "ms kept back from byoyomi"),
    _spin("Time_Margin", 1000, 0, _MAX, "ms kept back from a clock with no byoyomi"),
    _spin("NodesLimit", 0, 0, MAX_NODES, "the most playouts for a move; 0 is no limit"),
    _spin("Const_Playout", 0, 0, _MAX, "playouts for each move, ignoring the clock; 0 is off"),
    _spin("Resign_Threshold", 10, 0, 1000, "resign below this win rate, in thousandths"),
    *_shaping(
        "search",
        _spin("Draw_Value_Black", 500, 0, 1000, "a draw's worth to Black, in thousandths"),
        _spin("Draw_Value_White", 500, 0, 1000, "a draw's worth to White, in thousandths"),
    ),
    _spin("Draw_Ply", 0, 0, _MAX, "the move limit; 0 is none"),
    Option("EnteringKingRule", "combo", DEFAULT_RULE, "for declaring", choices=ENTERING_KING_RULES),
    Option("OwnBook", "check", False, "play from Book_File"),
    Option("Book_File", "filename", "book.bin", "a YaneuraOu .db, or an Apery or dlshogi .bin"),
    Option("Best_Book_Move", "check", True, "take the highest count; false draws by count"),
    _spin("Min_Book_Score", -3000, -32_601, 32_601, "skip book moves scored lower"),
    _spin("Random_Ply", 0, 0, 1000, "up to this move number, draw moves at random"),
    _spin("Random_Temperature", 10_000, 0, 100_000, "of those draws, in thousandths"),
    _spin("Random_Temperature_Drop", 1000, 0, 100_000, "its fall every two plies"),
    _spin("Random_Cutoff", 15, 0, 1000, "draw within this win rate of the best, in thousandths"),
    _spin("Random_Cutoff_Drop", 0, 0, 1000, "its fall every two plies"),
    _spin("Mate_Root_Search", 33, 0, 511, "the longest mate that the solver seeks at the root"),
    *_shaping("search", _spin("Leaf_Mate_Depth", 5, 0, 7, "plies of mate search at each leaf")),
    Option("ReuseSubtree", "check", True, "keep the tree between moves"),
    *_shaping(
        "search",
        _spin("C_init", 144, 0, 500, "exploration, in hundredths"),
        _spin("C_base", 28_288, 10_000, 100_000, "visits over which exploration grows"),
        _spin("C_fpu_reduction", 27, 0, 100, "caution about untried moves, in hundredths"),
        _spin("C_init_root", 116, 0, 500, "C_init at the root"),
        _spin("C_base_root", 25_617, 10_000, 100_000, "C_base at the root"),
        _spin("C_fpu_reduction_root", 0, 0, 100, "C_fpu_reduction at the root"),
        _spin("Softmax_Temperature", 174, 1, 500, "flattens the priors, in hundredths"),
    ),
    _spin("Small_Tree_Visits", 1000, 0, 1_000_000, "a smaller tree explores less; 0 is off"),
)


def options_shaping(*what: str) -> tuple[str, ...]:
    return tuple(option.name for option in OPTIONS if option.shapes in what)


# dlshogi's and FukauraOu's options whose job another of ours does.
REPLACED = {
    "UCT_NodeLimit": "USI_Hash",
    "DfPn_Hash": "USI_Hash",
    "MaxMovesToDraw": "Draw_Ply",
    "DrawValueBlack": "Draw_Value_Black",
    "DrawValueWhite": "Draw_Value_White",
    "USI_OwnBook": "OwnBook",
    "BookFile": "Book_File",
    "EvalDir": "DNN_Model",
    "PV_Mate_Search_Threads": "Threads",
    "PV_Mate_Search_Depth": "Mate_Root_Search",
    "Max_GPU": "Devices",
    "NetworkDelay": "Byoyomi_Margin",
    "NetworkDelay2": "Time_Margin",
    **{
        f"{name}{gpu}": "Devices"
        for name in ("DNN_Model", "DNN_Batch_Size", "UCT_Threads")
        for gpu in range(2, 9)
    },
}

# dlshogi's options for what this engine does not do.
ABSENT = (
    *("DfPn_Min_Search_Millisecs", "DebugMessage", "Engine_Name", "PV_Mate_Search_Nodes"),
    *("Book_Consider_Draw", "Book_Consider_Draw_Depth", "Use_Book_Policy"),
    *(f"Random2_{name}" for name in ("Ply", "Probability", "Temperature", "Cutoff", "Value_Limit")),
)
