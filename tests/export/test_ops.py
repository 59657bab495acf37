"""Every built-in op and shipped config gives the same outputs in ONNX Runtime."""

import pytest
from support import (
    ROOT,
    chain_ini,
    model_of,
)
from support.exports import FLAT, IMAGE, assert_matches, exported
from support.op_cases import RECURRENT_OPS

from will.activations.base import Activation
from will.builder.builtins import built_in_registry
from will.layers.base import Layer

ACTIVATIONS = sorted(built_in_registry().members(Activation))
NEED_IMAGES = ("dn", "lcn", "st")
LAYERS = [
    "type = statistics_pool",
    "type = full_connect; node = 5; need_bias = 0",
    "type = full_connect; image_width = 2; image_height = 3; channel = 2",
    "type = conv; channel = 3; window = 3, 2; stride = 1, 2; padding = 2, 1",
    "type = conv; channel = 6; window = 2; dilation = 2; groups = 2; need_bias = 0",
    "type = conv; channel = 3; window = 4; stride = 2; padding = same",
    "type = conv; channel = 3; window = global",
    "type = conv; channel = 3; window = 3, 1; dilation = 2; stride = 2; padding = causal",
    "type = pool; pool_type = average; window = 3, 1; stride = 2; padding = causal",
    "type = direct; image_width = 3; image_height = 7; channel = 8",
    "type = direct; node = 168",
    "type = extract; channels = 3, 0, 3",
    "type = slice; start = 2; stop = -1",
    "type = attention; heads = 2",
    "type = attention; need_bias = 0",
    "type = attention; heads = 3; head_dim = 2; scale_scores = 0; relative_buckets = 8",
    "type = patches; patch_size = 7",
    "type = append_token",
    "type = blend",
    "type = resize; factor = 2",
    "type = resize; width = 3; height = 17",
    "type = resize; width = 1",
    "type = append_token; token_value = 2",
    "type = position_embedding",
    "type = position_embedding; class_token = 1; grid = 4, 9",
    *(
        f"type = pool; pool_type = {kind}; {window}"
        for kind in ("max", "average", "average_padding")
        for window in (
            "window = global",
            "window = 3, 2; stride = 2; padding = 1",
            "window = 4, 3; stride = 2; padding = same",
            "window = 4, 3; stride = 3, 2; padding = 1; ceil_mode = 1",
        )
    ),
    *(
        f"type = pool; reverse = 1; nearest = {nearest}; {window}"
        for nearest in (0, 1)
        for window in (
            "window = 2, 3",
            "window = 4, 3; stride = 2; padding = 1",
            "window = 2, 4; stride = 3; padding = same",
        )
    ),
]
VARIANTS = [
    "relu; threshold = -0.3",
    "leaky_relu; negative_slope = 0.3",
    "elu; elu_alpha = 2",
    "bn; bn_type = per_active; bn_epsilon = 0.1",
    "lrn; lrn_alpha = 2; lrn_n = 3",
    "lrn; lrn_alpha = 2; lrn_n = 4",
    "lcn; lcn_n = 2; lcn_k = 0.1",
    "dn; dn_n = 15",
    "normalize; normalize_mean = 0.3; normalize_std = 2",
    *(f"recurrent; rnn_type = {cell}" for cell in ("tanh", "lstm", "gru")),
    "recurrent; rnn_type = gru; rnn_direction = bi; rnn_input = skip",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_matches(layer):
    assert_matches(model_of(chain_ini(IMAGE, layer)))


@pytest.mark.parametrize(
    "layer",
    [
        "type = conv; channel = 2",
        "type = pool; reverse = 1; window = 2",
        "type = resize; factor = 3",
        "type = extract; start = 2",
        "type = slice",
        "type = attention; heads = 3",
        "type = position_embedding; class_token = 1",
    ],
)
def test_layers_take_flat_inputs_too(layer):
    assert_matches(model_of(chain_ini(FLAT, layer)))


@pytest.mark.parametrize("layer", RECURRENT_OPS)
def test_recurrent_layers_become_the_standard_operators(layer):
    model = model_of(chain_ini("data = 7, 1, 4", layer))
    assert model.net.output.op.name.upper() in {n.op_type for n in exported(model).graph.node}
    assert_matches(model)
    assert_matches(model_of(chain_ini(FLAT, layer)))


@pytest.mark.parametrize("shape", [IMAGE, FLAT, "node = 1"])
def test_an_embedding_matches(shape):
    assert_matches(model_of(chain_ini(shape, "type = embedding; num_embeddings = 9; node = 3")))


def test_a_product_with_a_flat_input_matches():
    means = "normalize_mean = 1, 2, 3, 4; normalize_std = 4, 3, 2, 1"
    layers = (f"type = direct; active = normalize; {means}", "type = pool; window = global")
    text = chain_ini(IMAGE, *layers, "type = combine; combine_type = multiply")
    assert_matches(model_of(text.replace("next = layer_2", "next = layer_2, layer_out")))


def test_no_layer_type_escapes():
    tested = {layer.split(";")[0].removeprefix("type = ") for layer in LAYERS}
    with_own_tests = {"null", "combine", "embedding", "column_embedding", "lstm", "gru", "rnn"}
    with_own_tests.add("cross_attention")
    assert tested | with_own_tests == set(built_in_registry().members(Layer))


@pytest.mark.parametrize("active", ACTIVATIONS + VARIANTS)
def test_each_activation_matches(active):
    active += "; formula = x * sigmoid(1.702 * x) + max(x, 0.2)" * (active == "formula")
    for shape in [IMAGE] if active.startswith(NEED_IMAGES) else [IMAGE, FLAT]:
        assert_matches(model_of(chain_ini(shape, f"type = direct; active = {active}")))


@pytest.mark.parametrize("shape", [IMAGE, FLAT])
@pytest.mark.parametrize("keys", ["factors = 1, -2.5", "combine_type = concat"])
def test_branches_match(shape, keys):
    first = f"{shape}; active = scale; scale = 3"
    text = chain_ini(first, "type = direct; active = tanh", f"type = combine; {keys}")
    assert_matches(model_of(text.replace("next = layer_1", "next = layer_1, layer_out")))


CONFIGS = sorted((ROOT / "configs").glob("*.ini"))
SIZED = [path for path in CONFIGS if "= auto" not in path.read_text(encoding="utf-8")]
"""The others need data, and are exported in the tests of their recipes."""


@pytest.mark.parametrize("path", SIZED, ids=lambda p: p.name)
def test_each_shipped_config_matches(path):
    text = path.read_text(encoding="utf-8")
    beneath = "" if "[layer_in]" in text else f"{path.with_name('mnist-cv.ini')}, "
    assert_matches(model_of(f"[will]\nload_ini = {beneath}{path}"))


def test_common_ops_are_standard_nodes():
    conv = "type = conv; channel = 2; active = bn, relu, dropout"
    model = model_of(chain_ini(IMAGE, conv, "type = fc; node = 3; active = softmax"))
    operators = [node.op_type for node in exported(model).graph.node]
    assert operators == ["Conv", "BatchNormalization", "Relu", "Flatten", "Gemm", "Softmax"]
