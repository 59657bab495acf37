"""Each compiled kernel against the float64 reference, between guard zones."""

import pytest
from cpu_cases import GuardedBackend, assert_matches_reference, between
from support import chain_ini

RESIDUAL = """
[layer_in]\ndata = 6, 5\nchannel = 2\nnext = layer_a
[layer_a]\ntype = conv\nchannel = 18\nactive = tanh\nnext = layer_b, layer_c, layer_sum
[layer_b]\ntype = conv\nchannel = 18\nwindow = 3\npadding = 1\nactive = bn\nnext = layer_sum
[layer_sum]\ntype = combine\nfactors = 0.5, 2\nactive = relu\nnext = layer_join
[layer_c]\ntype = pool\nwindow = 3\nstride = 1\npadding = 1\nnext = layer_join
[layer_join]\ntype = combine\ncombine_type = concat\nnext = layer_out
[layer_out]\ntype = full\nnode = 4\nactive = softmax
"""
CASES = {
    "direct": between("type = conv; channel = 7; window = 3, 2"),
    "direct, strided": between("type = conv; channel = 70; window = 3; stride = 2, 3; padding = 2"),
    "direct, dilated groups": between(
        "type = conv; channel = 6; groups = 2; window = 2; dilation = 2; need_bias = 0", channels=4
    ),
    "depthwise": between(
        "type = conv; channel = 19; groups = 19; window = 5, 3; stride = 2; padding = 1",
        channels=19,
    ),
    "Winograd 3x3": between(
        "type = conv; channel = 32; window = 3; padding = 1; active = relu",
        size="16, 12",
        channels=32,
    ),
    "Winograd 5x5": between(
        "type = conv; channel = 35; window = 5",
        "type = pool; window = 2",
        size="13, 11",
        channels=21,
    ),
    "Winograd 1x7": between(
        "type = conv; channel = 64; window = 1, 5; padding = same", size="9, 16", channels=70
    ),
    "max pool, overlapping": between(
        "type = pool; window = 3; stride = 2; padding = 1; ceil_mode = 1"
    ),
    "max pool, large": between("type = pool; window = global", size="17, 16"),
    "relu before max pool": between("type = direct; active = relu", "type = pool; window = 2"),
    "average pool": between("type = pool; pool_type = average; window = 3, 2; padding = 1"),
    "upsampling": between("type = pool; reverse = 1; window = 2; active = gelu"),
    "bn and pool": between(
        "type = direct; active = bn, relu", "type = pool; window = 2; active = elu"
    ),
    "bn, wide": between("type = full; node = 83; active = bn, sigmoid, dropout"),
    "first conv and max pool": chain_ini(
        "data = 15, 13; channel = 3",
        "type = conv; channel = 23; window = 5; padding = 1; active = tanh",
        "type = pool; window = 2, 3",
        "type = full; node = 3",
    ),
    "residual": RESIDUAL,
    "softmax": chain_ini(
        "node = 301",
        "type = full; node = 150; active = silu; need_bias = 0",
        "type = full; node = 77; active = softmax",
        common="label_smoothing = 0.1",
    ),
}


@pytest.mark.parametrize(("threads", "batch", "samples"), [(1, 1, 1), (3, 40, 7), (16, 40, 5)])
@pytest.mark.parametrize("name", CASES)
def test_kernel(name, threads, batch, samples):
    backend = GuardedBackend(threads)
    assert_matches_reference(CASES[name], backend, batch, samples)
    backend.assert_zones_untouched()
