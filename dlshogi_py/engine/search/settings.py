"""What shapes a search. The defaults are dlshogi's."""

from dataclasses import dataclass

from dlshogi_py.rules.entering import DEFAULT_RULE
from dlshogi_py.rules.planes import HAND_PLANES


@dataclass(frozen=True)
class Exploration:
    c_init: float
    c_base: float
    fpu_reduction: float


@dataclass(frozen=True)
class SearchSettings:
    root: Exploration = Exploration(1.16, 25617, 0.0)
    inner: Exploration = Exploration(1.44, 28288, 0.27)
    temperature: float = 1.74
    draw_values: tuple[float, float] = (0.5, 0.5)  # to Black and to White, when its move draws
    max_moves: int = 0  # 0 is no limit
    entering_king_rule: str = DEFAULT_RULE
    leaf_mate_depth: int = 5
    hand_planes: int = HAND_PLANES  # of the network's input2
    small_tree: int = 0  # the root's visits at which `narrowed` has faded to half; 0 is off
    root_moves: tuple[int, ...] = ()  # the only ones to search, each once; none is all
