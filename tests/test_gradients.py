"""The reference's gradients against central differences, in float64."""

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, random_batch, training_pass

IMAGE = "width = 7; height = 6; channel = 2"
# A layer with weights comes first, so that the gradient of each op's input is checked as well.
FRONT = "type = conv; channel = 4; window = 2"
OPS = [
    "type = full_connect; node = 5",
    "type = full_connect; width = 3; height = 2; channel = 2; need_bias = 0",
    "type = conv; channel = 3; window = 3, 2",
    "type = conv; channel = 3; window = 3; stride = 2, 1; padding = 1, 2",
    "type = conv; channel = 6; window = 2; groups = 2; dilation = 2; padding = same",
    "type = pool; window = 2",
    "type = pool; window = 3; stride = 2; padding = 1; ceil_mode = 1",
    "type = pool; pool_type = average; window = 3, 2; padding = 1; ceil_mode = 1",
    "type = pool; pool_type = average_padding; window = 3; stride = 2; padding = 1",
    "type = pool; pool_type = average; window = global",
    *(f"type = direct; active = {name}" for name in ("relu", "sigmoid", "tanh", "softmax")),
]


def assert_gradients_match_differences(text):
    model = model_of(text)
    x, y = random_batch(model.net, 3)
    _, gradients = training_pass(model, x, y)
    weights, random = model.parameters.stored(), np.random.default_rng(2)
    for name, gradient in gradients.items():
        measured, predicted = [], []
        for direction in random.normal(size=(3, *gradient.shape)):
            losses = []
            for sign in (1, -1):
                model.parameters.load(weights | {name: weights[name] + sign * 1e-6 * direction})
                losses.append(training_pass(model, x, y)[0])
            measured.append((losses[0] - losses[1]) / 2e-6)
            predicted.append((gradient * direction).sum())
        assert_close(predicted, measured, 1e-5, name)


@pytest.mark.parametrize("op", OPS)
def test_op(op):
    assert_gradients_match_differences(chain_ini(IMAGE, FRONT, op, "type = full; node = 3"))


@pytest.mark.parametrize("active", ["softmax", "sigmoid", "none"])
@pytest.mark.parametrize("cost", ["cross_entropy", "mse"])
def test_cost(cost, active):
    last = f"type = full; node = 4; active = {active}"
    assert_gradients_match_differences(chain_ini(IMAGE, FRONT, last, common=f"cost = {cost}"))
