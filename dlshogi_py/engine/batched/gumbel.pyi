from collections.abc import Sequence

def run_on_known_values(
    logits: Sequence[float],
    gumbels: Sequence[float],
    values: Sequence[float],
    root_value: float,
    playouts: int,
    considered: int,
) -> tuple[list[int], int, list[float]]:
    """The rule without a tree: the arms in the order visited, the one chosen, and the target.

    The arms must come by falling logit + gumbel.
    """
