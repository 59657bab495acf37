"""The small nets of `will --test`. Between them they use every op, and reach every rule.

Sizes are odd and unequal, so that no kernel's last, partial tile goes untried.
"""

from collections.abc import Iterator
from typing import NamedTuple

from will.activations.base import Activation
from will.base.log import Notices
from will.builder.builtins import built_in_registry
from will.builder.settings import Settings, read_settings
from will.config.ini import COMMON
from will.config.stack import Stack
from will.layers.base import IdLayer, Layer
from will.net import FIRST, LAST


class Case(NamedTuple):
    """Layers, each `key = value; ...`, called layer_in, layer_1 and so on up to layer_out.

    Each feeds the following one, unless it has a `next`.
    """

    layers: list[str]
    common: str = ""

    def settings(self) -> Settings:
        names = [FIRST, *(f"layer_{at}" for at in range(1, len(self.layers) - 1)), LAST]
        stack = Stack().with_options(COMMON, f"batch = 9; {self.common}")
        for name, keys, follower in zip(names, self.layers, [*names[1:], ""], strict=True):
            stack = stack.with_options(
                name, keys if "next" in keys else f"{keys}; next = {follower}"
            )
        return read_settings(stack, built_in_registry(), Notices(quiet=True), strict=True)


_IMAGE = "width = 13; height = 10; channel = 3"
_STEM = "type = conv; channel = 6; window = 2"
_CLASSES = "type = full_connect; node = 7; active = softmax"


def _between(*layers: str, common: str = "") -> Case:
    """A case with these layers after one that learns, so that input gradients are needed too."""
    return Case([_IMAGE, _STEM, *layers, _CLASSES], common)


def _flat(hidden: str, last: str, common: str) -> Case:
    layers = [f"type = full_connect; node = 37; {hidden}", f"type = full_connect; node = 5; {last}"]
    return Case(["node = 19", *layers], common)


def _examples() -> Iterator[tuple[str, Case]]:
    """A case for each layer and activation whose class gives the keys of an `example`."""
    registry = built_in_registry()
    for family, key in ((Layer, "type"), (Activation, "type = direct; active")):
        for name, op in registry.members(family).items():
            if hasattr(op, "example"):
                keys = f"{key} = {name}; {op.example}"
                takes_ids = issubclass(op, IdLayer)
                yield name, Case(["node = 6", keys, _CLASSES]) if takes_ids else _between(keys)


CASES = {
    "full_connect, sgd": _flat("active = relu", "active = softmax", "weight_decay = 0.1"),
    "no bias, nag": _flat("active = tanh; need_bias = 0", "", "solver = nag; clip_norm = 1"),
    "sigmoid, adam": _flat("active = silu", "active = sigmoid", "solver = adam; weight_decay = 1"),
    "l1, ada_delta": _flat("active = selu, dropout", "", "cost = l1; solver = ada_delta"),
    "huber, rms_prop": _flat("active = bn, elu", "", "cost = huber; solver = rms_prop"),
    "pinball": _flat("active = relu", "", "cost = pinball; pinball_level = 0.8"),
    "quantiles": Case(
        ["node = 19", "type = full_connect; node = 5", "type = blend"], "quantiles = 0.1, 0.9"
    ),
    "smoothing, ada_grad": _flat(
        "active = softmax", "active = softmax_log", "label_smoothing = 0.1; solver = ada_grad"
    ),
    "formulas": _flat(
        "active = formula; formula = where(x > 0, log1p(x) + (x > 1) * x, sin(x) * erf(x))",
        "",
        "cost = formula; formula = abs(a - y) ** 1.5 + floor(2 * y) * sqrt(max(a, 0) + 1)",
    ),
    "conv 3x3": _between("type = conv; channel = 19; window = 3; padding = same; active = relu"),
    "conv 5x5": _between("type = conv; channel = 18; window = 5", "type = pool; window = 2"),
    "conv, many channels": Case(
        [
            "width = 19; height = 15; channel = 2",
            "type = conv; channel = 33",
            "type = conv; channel = 35; window = 3; padding = 1; active = tanh",
            "type = conv; channel = 30; window = 5",
            _CLASSES,
        ]
    ),
    "conv 1x1": _between("type = conv; channel = 21; window = 1; stride = 2; need_bias = 0"),
    "conv, strided": _between(
        "type = conv; channel = 10; window = 3, 2; stride = 2, 1; padding = 2, 1; "
        "groups = 2; dilation = 2; active = gelu"
    ),
    "conv, causal": Case(
        [
            "width = 41; height = 1; channel = 3",
            "type = conv; channel = 19; window = 5; padding = causal; active = relu",
            "type = conv; channel = 21; window = 3; padding = causal",
            "type = conv; channel = 18; window = 3; dilation = 4; padding = causal",
            "type = pool; window = 3; stride = 2; padding = causal",
            _CLASSES,
        ]
    ),
    "conv, depthwise": _between("type = conv; channel = 6; groups = 6; window = 3; padding = 1"),
    "conv and max pool": Case(
        [
            "width = 14; height = 11",
            "type = conv; channel = 20; window = 5; active = relu",
            "type = pool; window = 2",
            _CLASSES,
        ]
    ),
    "max pool": _between(
        "type = pool; window = 3; stride = 2; padding = 1; ceil_mode = 1; active = leaky_relu"
    ),
    "average pools": _between(
        "type = pool; pool_type = average; window = 3, 2; stride = 1; padding = 1",
        "type = pool; pool_type = average_padding; window = 3; stride = 2; padding = 1",
        "type = pool; reverse = 1; window = 2; active = softplus",
        "type = pool; pool_type = average; window = global",
    ),
    "residual": _between(
        "type = conv; channel = 9; window = 1; active = bn, relu; next = layer_3, layer_4",
        "type = conv; channel = 9; window = 3; padding = 1; active = bn",
        "type = combine; active = relu",
    ),
    "residual, fused": _between(
        "type = conv; channel = 9; window = 1; next = layer_3, layer_4",
        "type = conv; channel = 9; window = 3; padding = 1",
        "type = combine; active = tanh",
    ),
    "branches": _between(
        "type = direct; next = layer_3, layer_4, layer_5",
        "type = extract; channels = 4, 0, 4; active = clipped_relu; next = layer_6",
        "type = direct; active = scale; scale = 0.5",
        "type = combine; factors = 0.5, -2",
        "type = combine; combine_type = concat; active = dropout",
        "type = direct; width = 9; height = 4; channel = 27",
    ),
    "multiply": _between(
        "type = conv; channel = 19; next = layer_3, layer_4, layer_5",
        "type = pool; pool_type = average; window = global; active = sigmoid; next = layer_5",
        "type = conv; channel = 19; active = tanh",
        "type = combine; combine_type = multiply",
    ),
    "statistics": _between("type = statistics_pool; active = l2_normalize"),
    "transformer": Case(
        [
            _IMAGE,
            "type = direct; active = normalize; normalize_mean = 1, 0, -1; normalize_std = 2",
            "type = conv; channel = 18; window = 2; stride = 2",
            "type = position_embedding; class_token = 1; grid = 4; next = layer_4, layer_6",
            "type = direct; active = layer_norm",
            "type = attention; heads = 3; active = layer_scale",
            "type = combine; next = layer_7, layer_10",
            "type = direct; active = layer_norm",
            "type = conv; channel = 70; active = gelu",
            "type = conv; channel = 18; active = dropout, layer_scale",
            "type = combine",
            "type = slice; stop = 1",
            _CLASSES,
        ]
    ),
    "encoder and decoder": Case(
        [
            "width = 106; height = 1; channel = 3",
            "type = patches; patch_size = 2",
            "type = conv; channel = 18",
            "type = append_token; active = rms_norm; next = layer_4, layer_5, layer_6, layer_8",
            "type = extract; next = layer_5, layer_7",
            "type = attention; heads = 3; head_dim = 5; key_mask = 1; relative_buckets = 8; "
            "scale_scores = 0; need_bias = 0; inputs = layer_3, layer_4; next = layer_7",
            "type = slice; start = -2",
            "type = cross_attention; heads = 2; key_mask = 1; inputs = layer_6, layer_5, layer_4",
            "type = cross_attention; heads = 3; inputs = layer_3, layer_7",
            _CLASSES,
        ]
    ),
    "frozen encoder": Case(
        [
            "width = 53; height = 1; channel = 18; next = layer_1, layer_2",
            "type = extract",
            "type = attention; heads = 3; head_dim = 5; key_mask = 1; relative_buckets = 8; "
            "inputs = layer_in, layer_1; need_train = 0; active = rms_norm",
            "type = attention; heads = 2; head_dim = 7; scale_scores = 0",
            _CLASSES,
        ]
    ),
    "int8": Case(
        [
            "width = 29; height = 1; channel = 42; padding_value = nan; next = layer_1, layer_2",
            "type = attention; heads = 2; precision = int8",
            "type = combine; active = layer_norm",
            "type = conv; channel = 70; active = gelu; precision = int8",
            "type = conv; channel = 19; precision = int8; need_train = 0",
            "type = pool; pool_type = average; window = global",
            _CLASSES,
        ]
    ),
    "frozen": Case([_IMAGE, f"{_STEM}; active = bn, relu; need_train = 0", _STEM, _CLASSES]),
    "normalisers": _between("type = direct; active = lrn, dn, lcn, bn; bn_type = per_active"),
    "st, recurrent": _between("type = direct; active = st, recurrent; rnn_type = lstm"),
    "recurrent, both ways": _between(
        "type = direct; active = recurrent; rnn_type = gru; rnn_direction = bi; rnn_input = skip"
    ),
    "lstm, gru, rnn": Case(
        [
            "width = 11; height = 1; channel = 3",
            "type = lstm; node = 19; bidirectional = 1; rnn_num_layers = 3",
            "type = gru; node = 33; need_bias = 0",
            "type = rnn; node = 7; bidirectional = 1",
            _CLASSES,
        ]
    ),
    "padded sequences": Case(
        [
            "width = 37; height = 1; channel = 3; padding_value = nan",
            "type = conv; channel = 18; window = 3, 1; padding = same; active = bn, relu",
            "type = pool; window = 3, 1; stride = 2; padding = 1, 0",
            "type = position_embedding; class_token = 1; grid = 30",
            "type = attention; heads = 2",
            "type = lstm; node = 5; bidirectional = 1",
            "type = slice; start = -4",
            "type = pool; pool_type = average; window = global",
            _CLASSES,
        ]
    ),
    "columns": Case(
        [
            "node = 17",
            "type = column_embedding; layout = 5, 3, 7, 3, 4; node = 5; bins = 6; text_node = 19",
            _CLASSES,
        ]
    ),
    "masks": Case(
        [
            _IMAGE,
            _STEM,
            "type = resize; factor = 0.4; active = pixel_softmax",
            "type = conv; channel = 19",
            "type = resize; reference = layer_in; factor = 1.5; active = pixel_softmax",
        ],
        "dice_weight = 2",
    ),
    "a label for each step": Case(
        [
            "width = 37; height = 1; channel = 3; padding_value = nan",
            "type = conv; channel = 2; active = pixel_softmax; cost = dice",
        ]
    ),
    "findmax": _flat("active = findmax", "active = softmax", "normalized_dweight = 1"),
    **dict(_examples()),
}
