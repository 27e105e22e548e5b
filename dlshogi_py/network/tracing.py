"""From a PyTorch network to an ONNX model with dlshogi's inputs and outputs."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from dlshogi_py.network.folding import folded
from dlshogi_py.network.names import ATTENTION_FAMILIES
from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.rules.planes import BOARD_PLANES

OPSET = 19  # suits TensorRT 10, 11 and RTX, and allows FP16 scales


class _WithWinRate(nn.Module):
    def __init__(self, network: PolicyValueNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, input1: Tensor, input2: Tensor) -> tuple[Tensor, Tensor]:
        policy, value = self.network(input1, input2)
        return policy, torch.sigmoid(value)


def to_onnx(network: PolicyValueNetwork, fixed_batch: int | None = None) -> onnx.ModelProto:
    if network.shape.family in ATTENTION_FAMILIES:
        # The exporter would leave large weights to be joined and gathered at every run.
        network = folded(network)
    size = fixed_batch or 2  # a sample batch of 1 would be taken for a constant
    inputs = (torch.zeros(size, BOARD_PLANES, 9, 9), torch.zeros(size, network.hand_planes, 9, 9))
    batch = {0: torch.export.Dim("batch_size")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithWinRate(network).eval(),
            inputs,
            input_names=["input1", "input2"],
            output_names=["output_policy", "output_value"],
            dynamic_shapes=None if fixed_batch else (batch, batch),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    _drop_debug_notes(model.graph)
    onnx.helper.set_model_props(model, {"dlshogi_py.network": network.shape.name})
    return model


def _drop_debug_notes(graph: onnx.GraphProto) -> None:
    """The exporter records stack traces, and with them the paths of the user's computer."""
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
