"""A network in the form that plays: batch norms folded into convolutions, and constant biases."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from dlshogi_py.network import attention, blocks
from dlshogi_py.network.names import ATTENTION_FAMILIES
from dlshogi_py.network.resnet import PolicyValueNetwork


@torch.no_grad()
def folded(source: PolicyValueNetwork) -> PolicyValueNetwork:
    """A copy that gives the same outputs, and cannot be trained or saved."""
    network = copy.deepcopy(source).eval()
    family = network.shape.family
    if family == "exp__by":
        _fold_earlier(network, "final_norm", "policy", "value_conv1")
    _fold(network, "value_norm1", "value_conv1")
    if family in ATTENTION_FAMILIES:
        for branch in ("1_1_1", "1_1_2", "1_2"):
            _fold(network, f"norm{branch}", f"l{branch}")
    elif family != "wideresnet":
        _fold(network, "norm1", "l1_1_1", "l1_1_2", "l1_2")
    for block in network.blocks:
        _fold_block(block)
    return network.eval().requires_grad_(False)


def _fold_block(block: nn.Module) -> None:
    if isinstance(block, attention.GatedAttention):
        block.constant_bias = block.score_bias()
    match block:
        case blocks.PreActivationBlock():  # its other norm follows a sum
            pairs = {"bn2": "conv1"}
        case blocks.CrossBlock():
            pairs = {f"bn{i}_{j}": f"conv{i}_{j}" for i in (1, 2) for j in (1, 2, 3)}
        case attention.AttentionBlock():
            pairs = {"bn": "proj", "bn1": "conv1", "bn2": "conv2"}
        case attention.GatedAttentionBlock():
            pairs = {"bn": "proj", "ffn_bn": "ffn_in", "ffn_out_bn": "ffn_out"}
        case attention.TransformerBlock():
            _fold_earlier(block, "attn_norm", "qkv_gate")
            _fold_earlier(block, "ffn_norm", "ffn_in")
            pairs = {"attn_post_norm": "proj", "ffn_post_norm": "ffn_out"}
            for name in pairs.values():
                setattr(block, name, _pointwise(getattr(block, name).weight, None))
        case _:
            pairs = {"bn1": "conv1", "bn2": "conv2"}
    for norm, convolution in pairs.items():
        _fold(block, norm, convolution)


def _fold(owner: nn.Module, norm: str, *convolutions: str) -> None:
    """Fold a batch norm into the convolutions whose sum it takes."""
    for index, name in enumerate(convolutions):
        fused = fuse_conv_bn_eval(getattr(owner, name), getattr(owner, norm))
        if index:  # the norm's shift is added once
            fused.bias = None
        setattr(owner, name, fused)
    setattr(owner, norm, nn.Identity())


def _fold_earlier(owner: nn.Module, norm: str, *convolutions: str) -> None:
    """Fold a batch norm into the 1x1 convolutions that read it, which have no bias."""
    layer = getattr(owner, norm)
    factor = layer.weight * torch.rsqrt(layer.running_var + layer.eps)
    shift = layer.bias - layer.running_mean * factor
    for name in convolutions:
        weight = getattr(owner, name).weight
        setattr(owner, name, _pointwise(weight * factor[:, None, None], weight.flatten(1) @ shift))
    setattr(owner, norm, nn.Identity())


def _pointwise(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    convolution = nn.Conv2d(weight.shape[1], len(weight), 1, device="meta")
    convolution.weight = nn.Parameter(weight)
    convolution.bias = None if bias is None else nn.Parameter(bias)
    return convolution.eval()
