"""Each op's loss, gradients and running statistics against PyTorch's, from the same weights."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import (
    assert_close,
    chain_ini,
    model_of,
    output_of,
    random_batch,
    require,
    training_pass,
)
from support.op_cases import COSTS, FRONT, IMAGE, OPS, around, batch_norm, ending_in, spread

from will.backends.base import Backend

torch = require("torch")
F = torch.nn.functional

PRECISIONS = pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-11), ("f4", 1e-4)])


def tensors_of(model):
    return {
        name: torch.tensor(values, dtype=torch.float64, requires_grad="running" not in name)
        for name, values in model.parameters.stored().items()
    }


def of_layer(tensors, layer):
    named = {name.partition("."): tensor for name, tensor in tensors.items()}
    return {key: tensor for (owner, _, key), tensor in named.items() if owner == layer}


def front(x, w):
    return 3 * F.conv2d(x, w["layer_1.weight"], w["layer_1.bias"]).tanh()


def last(x, w):
    return F.linear(x.flatten(1), w["layer_out.weight"], w["layer_out.bias"])


def half_squares(a, y):
    return ((a - y) ** 2).sum() / 2


def assert_same_training_pass(model, summed_loss, tolerance=1e-11):
    """Returns PyTorch's tensors, with their running statistics brought up to date."""
    x, y = random_batch(model.net, 3)
    tensors = tensors_of(model)
    expected = summed_loss(torch.tensor(x), torch.tensor(y).flatten(1), tensors) / 3
    expected.backward()
    loss, gradients = training_pass(model, x, y)
    assert_close(loss, expected.item(), tolerance, "loss")
    assert gradients
    for name, gradient in gradients.items():
        assert_close(gradient, tensors[name].grad, tolerance, name)
    for name, values in model.parameters.stored().items():
        assert_close(values, tensors[name].detach(), tolerance, name)
    return tensors


@PRECISIONS
@pytest.mark.parametrize("op", [op for op, oracle in OPS.items() if oracle])
def test_op(op, dtype, tolerance):
    def summed_loss(x, y, w):
        return half_squares(last(OPS[op](F, front(x, w), of_layer(w, "layer_2")), w), y)

    assert_same_training_pass(model_of(around(op), 3, Backend(dtype)), summed_loss, tolerance)


@PRECISIONS
@pytest.mark.parametrize("cost", COSTS)
def test_cost(cost, dtype, tolerance):
    def summed_loss(x, y, w):
        return COSTS[cost](F, last(front(x, w), w), y)

    assert_same_training_pass(model_of(ending_in(cost), 3, Backend(dtype)), summed_loss, tolerance)


@given(st.data())
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_windows_of_any_geometry(data):
    def pair(low, highs):
        return tuple(data.draw(st.integers(low, high)) for high in highs)

    window, stride = pair(1, (5, 7)), pair(1, (4, 4))
    padding, ceil = pair(0, (side // 2 for side in window)), data.draw(st.booleans())
    pooled = (window, stride, padding)
    oracles = {
        "pool; pool_type = max": lambda x, w: F.max_pool2d(x, *pooled, ceil_mode=ceil),
        "pool; pool_type = average": lambda x, w: F.avg_pool2d(x, *pooled, ceil, False),
        "pool; pool_type = average_padding": lambda x, w: F.avg_pool2d(x, *pooled, ceil, True),
        "pool; reverse = 1": lambda x, w: spread(F, x, *pooled),
        "conv": lambda x, w: F.conv2d(x, w["layer_2.weight"], w["layer_2.bias"], stride, padding),
    }
    kind = data.draw(st.sampled_from(list(oracles)))
    keys = "window = {0[1]}, {0[0]}; stride = {1[1]}, {1[0]}; padding = {2[1]}, {2[0]}"
    model = model_of(around(f"type = {kind}; ceil_mode = {ceil}; {keys.format(*pooled)}"))
    assert_same_training_pass(
        model, lambda x, y, w: half_squares(last(oracles[kind](front(x, w), w), w), y)
    )


@PRECISIONS
@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ("node = 6", lambda v: v[:, :, 0].permute(0, 3, 2, 1)),
        ("width = 4; height = 3; channel = 2", lambda v: v.permute(0, 1, 4, 2, 3).flatten(1, 2)),
    ],
)
def test_embedding(shape, arrange, dtype, tolerance):
    def summed_loss(x, y, w):
        return half_squares(last(arrange(F.embedding(x, w["layer_1.weight"])), w), y)

    text = chain_ini(
        shape, "type = embedding; num_embeddings = 11; node = 5", "type = fc; node = 3"
    )
    assert_same_training_pass(model_of(text, 3, Backend(dtype)), summed_loss, tolerance)


def test_cross_entropy_of_one_logit_is_binary():
    model = model_of(chain_ini("node = 5", "type = full; node = 1; cost = cross_entropy"))
    assert_same_training_pass(
        model, lambda x, y, w: F.binary_cross_entropy_with_logits(last(x, w), y, reduction="sum")
    )


@pytest.mark.parametrize(
    ("keys", "join"),
    [
        ("combine_type = concat", lambda a, b, c: torch.cat([a, b, c], 1)),
        ("combine_type = multiply", lambda a, b, c: a * b * c),
        ("factors = 2, -1, 0.5", lambda a, b, c: 2 * a - b + 0.5 * c),
    ],
)
def test_combine_orders_its_inputs_by_name_and_readers_sum_their_gradients(keys, join):
    text = chain_ini("width = 4; height = 3; channel = 2", "type = conv; channel = 2", "type = fc")
    text += f"""
        [layer_1]
        active = tanh, scale
        scale = 3
        [layer_b]
        type = direct
        active = sigmoid
        next = layer_join
        [layer_a]
        type = conv
        channel = 2
        next = layer_join
        [layer_join]
        type = combine
        {keys}
        next = layer_out
        [layer_out]
        node = 3
    """
    text = text.replace("next = layer_out", "next = layer_b, layer_join, layer_a", 1)

    def summed_loss(x, y, w):
        x = front(x, w)
        a = F.conv2d(x, w["layer_a.weight"], w["layer_a.bias"])
        return half_squares(last(join(x, a, x.sigmoid()), w), y)

    assert_same_training_pass(model_of(text), summed_loss)


def test_multiply_applies_a_flat_input_to_every_pixel():
    pool = "type = pool; pool_type = average; window = global"
    text = chain_ini(
        IMAGE, FRONT, pool, "type = combine; combine_type = multiply", "type = fc; node = 3"
    )
    text = text.replace("next = layer_2", "next = layer_2, layer_3")

    def summed_loss(x, y, w):
        x = front(x, w)
        return half_squares(last(x * x.mean((2, 3), keepdim=True), w), y)

    assert_same_training_pass(model_of(text), summed_loss)


def test_bn_uses_its_running_statistics_outside_training_and_when_frozen():
    def net(x, w):
        return last(batch_norm(F, front(x, w), of_layer(w, "layer_2"), training=False), w)

    frozen = model_of(around("type = direct; active = bn; need_train = 0"))
    assert_same_training_pass(frozen, lambda x, y, w: half_squares(net(x, w), y))
    model = model_of(around("type = direct; active = bn"))
    x, y = random_batch(model.net, 3)
    training_pass(model, x, y)
    expected = net(torch.tensor(x), tensors_of(model)).detach()
    assert_close(output_of(model, x).reshape(3, -1), expected, 1e-11)


@pytest.mark.parametrize("pool", ["window = 2", "window = 3; stride = 1; padding = 1"])
def test_the_first_maximum_wins_a_tie(pool):
    op = f"type = pool; {pool}"
    oracle = (2,) if pool == "window = 2" else (3, 1, 1)
    model = model_of(around(op))
    # Only the bias is left, so every pixel ties, while the weight's gradient tells them apart.
    model.parameters.load({"layer_1.weight": np.zeros((4, 2, 2, 2))})
    assert_same_training_pass(
        model, lambda x, y, w: half_squares(last(F.max_pool2d(front(x, w), *oracle), w), y)
    )


@pytest.mark.parametrize(
    "name", ["sigmoid", "tanh", "softplus", "elu", "selu", "gelu", "silu", "softmax_log"]
)
def test_large_inputs_stay_finite_in_float(name):
    model = model_of(chain_ini("node = 8", f"type = direct; active = {name}"), 1, Backend("f4"))
    x = np.array([-1e30, -1e4, -100, -20, 20, 100, 1e4, 1e30]).reshape(1, 8, 1, 1)
    expected = OPS[f"type = direct; active = {name}"](F, torch.tensor(x), {})
    np.testing.assert_allclose(output_of(model, x), expected, rtol=1e-5, atol=1e-30)
