"""A checkpoint's network in the form that plays: bit-packed input, and no batch norms."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlshogi_py.network.folding import folded
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.onnx_model.measure import Outputs
from dlshogi_py.rules.planes import BOARD_PLANES, unpack_planes


class PackedNetwork(nn.Module):
    def __init__(self, source: PolicyValueNetwork, device: torch.device, *, half: bool) -> None:
        super().__init__()
        self.dtype = torch.float16 if half else torch.float32
        self.network = folded(source).to(device, self.dtype)
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d):  # attention's biases have no channels to put last
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.masks = torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device=device)

    def forward(self, packed: Tensor) -> tuple[Tensor, Tensor]:
        bits = ((packed.unsqueeze(2) & self.masks) != 0).reshape(-1, 83, 64)
        # A square's planes lie together, which is channels-last already.
        board = bits[:, :81, :BOARD_PLANES].to(self.dtype).reshape(-1, 9, 9, BOARD_PLANES)
        hands = bits[:, 81:].flatten(1)[:, : self.network.hand_planes].to(self.dtype)
        policy, value = self.network(board.permute(0, 3, 1, 2), hands[:, :, None, None])
        # FP16 has too few steps near 1 for a win rate.
        return policy.float(), value.float().sigmoid().flatten()


def reference_outputs(network: PolicyValueNetwork, packed: NDArray[np.uint8]) -> Outputs:
    """The network as trained, in FP32 on the CPU, with none of the rewrites above."""
    with torch.no_grad():
        planes = map(torch.from_numpy, unpack_planes(packed, network.hand_planes))
        policy, value = network.eval()(*planes)
    return policy.numpy(), value.sigmoid().flatten().numpy()
