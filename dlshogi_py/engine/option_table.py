"""The engine's options. Those that dlshogi has keep its names, units and ranges."""

from dataclasses import dataclass
from typing import Literal

from dlshogi_py.engine.limits import MAX_NODES
from dlshogi_py.inference.choices import BACKENDS, MAX_BATCH_SIZE, MAX_THREADS, PRECISIONS
from dlshogi_py.rules.entering import DEFAULT_RULE, ENTERING_KING_RULES

Value = bool | int | str
_MAX = 2**31 - 1


@dataclass(frozen=True)
class Option:
    name: str
    kind: Literal["check", "spin", "combo", "string", "filename"]
    default: Value
    low: int = 0
    high: int = 0
    choices: tuple[str, ...] = ()


OPTIONS = (
    Option("Level", "spin", 10, 1, 10),
    Option("DNN_Model", "filename", ""),
    Option("Backend", "combo", "auto", choices=BACKENDS),
    Option("Precision", "combo", "auto", choices=PRECISIONS),
    Option("Devices", "string", "0"),
    Option("Threads", "spin", 0, 0, MAX_THREADS),
    Option("UCT_Threads", "spin", 0, 0, MAX_THREADS),
    Option("DNN_Batch_Size", "spin", 0, 0, MAX_BATCH_SIZE),
    Option("Torch_Compile", "check", False),
    Option("USI_Hash", "spin", 1024, 8, 500_000),
    Option("Eval_Cache", "check", True),
    Option("MultiPV", "spin", 1, 1, 593),
    Option("PV_Interval", "spin", 500, 0, _MAX),
    Option("Eval_Coef", "spin", 756, 1, 10_000),
    Option("USI_Ponder", "check", False),
    Option("Stochastic_Ponder", "check", True),
    Option("Byoyomi_Margin", "spin", 0, 0, _MAX),
    Option("Time_Margin", "spin", 1000, 0, _MAX),
    Option("NodesLimit", "spin", 0, 0, MAX_NODES),
    Option("Const_Playout", "spin", 0, 0, _MAX),
    Option("Resign_Threshold", "spin", 10, 0, 1000),
    Option("Draw_Value_Black", "spin", 500, 0, 1000),
    Option("Draw_Value_White", "spin", 500, 0, 1000),
    Option("Draw_Ply", "spin", 0, 0, _MAX),
    Option("EnteringKingRule", "combo", DEFAULT_RULE, choices=ENTERING_KING_RULES),
    Option("OwnBook", "check", False),
    Option("Book_File", "filename", "book.bin"),
    Option("Best_Book_Move", "check", True),
    Option("Min_Book_Score", "spin", -3000, -32_601, 32_601),
    Option("Random_Ply", "spin", 0, 0, 1000),
    Option("Random_Temperature", "spin", 10_000, 0, 100_000),
    Option("Random_Temperature_Drop", "spin", 1000, 0, 100_000),
    Option("Random_Cutoff", "spin", 15, 0, 1000),
    Option("Random_Cutoff_Drop", "spin", 0, 0, 1000),
    Option("Mate_Root_Search", "spin", 33, 0, 511),
    Option("Leaf_Mate_Depth", "spin", 5, 0, 7),
    Option("ReuseSubtree", "check", True),
    Option("C_init", "spin", 144, 0, 500),
    Option("C_base", "spin", 28_288, 10_000, 100_000),
    Option("C_fpu_reduction", "spin", 27, 0, 100),
    Option("C_init_root", "spin", 116, 0, 500),
    Option("C_base_root", "spin", 25_617, 10_000, 100_000),
    Option("C_fpu_reduction_root", "spin", 0, 0, 100),
    Option("Softmax_Temperature", "spin", 174, 1, 500),
    Option("Small_Tree_Visits", "spin", 1000, 0, 1_000_000),
)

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
