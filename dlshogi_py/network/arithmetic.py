"""How a trunk's layers are computed. Training swaps in a quicker way, or a quantised one."""

from torch import Tensor, nn


class Arithmetic:
    def enter(self, x: Tensor, conv: nn.Conv2d) -> Tensor:
        """`x` as `conv` and a skip connection will read it."""
        return x

    def stem(
        self,
        inputs: tuple[Tensor, Tensor],
        convs: tuple[nn.Conv2d, nn.Conv2d, nn.Conv2d],
        norm: nn.BatchNorm2d,
        activation: nn.Module,
    ) -> Tensor:
        (board, hands), (wide, point, of_hands) = inputs, convs
        out: Tensor = activation(norm(wide(board) + point(board) + of_hands(hands)))
        return out

    def layer(
        self,
        x: Tensor,
        conv: nn.Conv2d,
        norm: nn.BatchNorm2d,
        activation: nn.Module,
        skip: Tensor | None = None,
    ) -> Tensor:
        normed = norm(conv(x))
        out: Tensor = activation(normed if skip is None else normed + skip)
        return out


def merged_stem(wide: nn.Conv2d, point: nn.Conv2d) -> Tensor:
    """The 1x1 convolution of the board is the centre tap of the 3x3 one."""
    return wide.weight + nn.functional.pad(point.weight, (1, 1, 1, 1))
