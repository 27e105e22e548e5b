"""The names that dlshogi's files give to weights; docs/formats.md lists them."""

_LEGACY_HEADS = {
    "policy": "l22",
    "policy_bias": "l22_2",
    "value_conv1": "l22_v",
    "value_norm1": "norm22_v",
    "value_fc1": "l23_v",
    "value_fc2": "l24_v",
}
_NORM_PARTS = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "avg_mean",
    "running_var": "avg_var",
    "num_batches_tracked": "N",
}
_OTHER_PARTS = {"weight": "W", "bias": "b"}
_TORCH_PARTS = {npz: own for parts in (_NORM_PARTS, _OTHER_PARTS) for own, npz in parts.items()}


def legacy_layers(*, wide: bool) -> dict[str, str]:
    """From our layers' names to those of `wideresnet10`, or else of `resnet10_swish`."""
    layers = _LEGACY_HEADS | ({"norm1": "norm21"} if wide else {})
    for block in range(10):
        for half in (1, 2):
            number = 2 * block + half + 1
            layers[f"blocks.{block}.conv{half}"] = f"l{number}"
            layers[f"blocks.{block}.bn{half}"] = f"norm{number - wide}"
    return layers


def renamed(key: str, layers: dict[str, str]) -> str:
    layer, dot, part = key.rpartition(".")
    return layers.get(layer, layer) + dot + part


def to_npz_key(key: str) -> str:
    *layer, part = key.split(".")
    parts = _NORM_PARTS if "bn" in key or "norm" in key else _OTHER_PARTS
    return "/".join([*layer, parts.get(part, part)])


def from_npz_key(key: str) -> str:
    *layer, part = key.split("/")
    return ".".join([*layer, _TORCH_PARTS.get(part, part)])
