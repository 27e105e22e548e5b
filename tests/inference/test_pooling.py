"""Pooling blocks, as each of torch's exporters writes each way of spelling them."""

import io

import onnx
import pytest
import torch
from support.families import make_family
from support.int8 import as_model
from support.models import assert_same, run_exactly, some_packed
from support.refusals import refused
from torch import nn
from torch.nn import functional

from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request

C = 8
# Each gives one vector, with or without axes of size 1.
SPELLINGS = {
    "windows": lambda x: torch.cat([functional.max_pool2d(x, 9), functional.avg_pool2d(x, 9)], 1),
    "adaptive": lambda x: torch.cat(
        [functional.adaptive_max_pool2d(x, 1), functional.adaptive_avg_pool2d(x, 1)], 1
    ),
    "both axes": lambda x: torch.cat([x.amax((2, 3)), x.mean((-1, -2))], -1),
    "flattened": lambda x: torch.cat([x.flatten(2).max(2)[0], x.view(-1, C, 81).mean(-1)], 1),
    "viewed": lambda x: torch.cat([x.view(x.size(0), C, -1).amax(2), x.sum((2, 3)) / 81], 1),
    "an axis at a time": lambda x: torch.cat([x.max(3)[0].max(2)[0], x.mean(2).mean(2)], 1),
}


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.hands = nn.Conv2d(62, C, 3, padding=1), nn.Conv2d(57, C, 1)
        self.dense = nn.ModuleList(nn.Linear(2 * C, C, bias=n % 2) for n in range(len(SPELLINGS)))
        self.point = nn.Conv2d(2 * C, C, 1)
        self.policy, self.value = nn.Conv2d(C, 27, 1), nn.Linear(2 * C, 1)

    def forward(self, input1, input2):
        x = self.stem(input1) + self.hands(input2)
        for pool, dense in zip(SPELLINGS.values(), self.dense, strict=True):
            x = functional.silu(x + dense(pool(x).flatten(1))[:, :, None, None])
        x = x + self.point(SPELLINGS["windows"](x))
        return self.policy(x).flatten(1), self.value(SPELLINGS["both axes"](x)).sigmoid()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 13), (False, 18), (True, 20)])
@pytest.mark.slow
def test_native_computes_each_spelling(dynamo, opset):
    torch.manual_seed(0)
    inputs, outputs = ["input1", "input2"], ["output_policy", "output_value"]
    example, file = (torch.zeros(2, 62, 9, 9), torch.zeros(2, 57, 9, 9)), io.BytesIO()
    how = {"input_names": inputs, "output_names": outputs, "opset_version": opset, "dynamo": dynamo}
    if dynamo:
        shapes = [{0: torch.export.Dim("n")}] * 2
        model = torch.onnx.export(
            Pooling().eval(), example, dynamic_shapes=shapes, **how
        ).model_proto
    else:
        axes = {name: {0: "n"} for name in inputs + outputs}
        torch.onnx.export(Pooling().eval(), example, file, dynamic_axes=axes, **how)
        model = onnx.load_from_string(file.getvalue())
    packed = some_packed(5)
    evaluator = NativeEvaluator(as_model(model), Request(threads=1))
    assert_same(evaluator.run(packed), run_exactly(model, packed))


def window(op_type, **attributes):
    def block(b, name, x, channels):
        return b.node("Add", [x, b.node(op_type, [x], **attributes)])

    return block


def joined_boards(b, name, x, channels):
    return b.conv(f"{name}.conv", b.node("Concat", [x, x], axis=1), 2 * channels, channels, 1)


def most_of_the_means(b, name, x, channels):
    means = b.node("ReduceMean", [x, b.weight(f"{name}.ranks", [3], "int64")])
    return b.node("Add", [x, b.node("ReduceMax", [means, b.weight(f"{name}.files", [2], "int64")])])


@pytest.mark.parametrize(
    "block",
    [
        window("MaxPool", kernel_shape=[8, 8], strides=[8, 8]),
        window("AveragePool", kernel_shape=[9, 9], strides=[9, 9], pads=[1, 1, 0, 0]),
        window("MaxPool", kernel_shape=[3, 3], pads=[1] * 4),
        joined_boards,
        most_of_the_means,
    ],
)
def test_other_pooling_is_refused(block):
    with refused("do not know (MaxPool|AveragePool|Concat|ReduceMean)"):
        NativeEvaluator(as_model(make_family(block, blocks=1)), Request(threads=1))
