"""The reference's gradients against central differences, in float64."""

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, random_batch, settings_of, training_pass
from support.op_cases import COSTS, OPS, around, ending_in

from will.activations.base import Activation
from will.builder.builtins import built_in_registry
from will.costs.base import Cost
from will.layers.base import Layer

NETS = {op: around(op) for op in OPS} | {cost: ending_in(cost) for cost in COSTS}
NETS["embedding"] = chain_ini("node = 5", "type = embedding; num_embeddings = 4; node = 3")
NETS["columns"] = chain_ini("node = 6", "type = column_embedding; layout = 2, 1, 3, 1, 3; node = 2")
NETS["cross_attention"] = chain_ini(
    "data = 5, 1, 3",
    "type = conv; channel = 4; next = layer_2, layer_out",
    "type = slice; stop = 2",
    "type = cross_attention; heads = 3; head_dim = 3; inputs = layer_2, layer_1",
).replace("layer_out\nnext = layer_2", "layer_out")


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
                model.parameters.load(weights | {name: weights[name] + sign * 1e-7 * direction})
                losses.append(training_pass(model, x, y)[0])
            measured.append((losses[0] - losses[1]) / 2e-7)
            predicted.append((gradient * direction).sum())
        assert_close(predicted, measured, 1e-5, name)


@pytest.mark.parametrize("case", [case for case in NETS if "findmax" not in case])
def test_gradients_match_differences(case):
    assert_gradients_match_differences(NETS[case])


def test_the_check_notices_a_gradient_that_is_not_the_derivative():
    with pytest.raises(AssertionError, match="layer_1"):
        assert_gradients_match_differences(around("type = direct; active = findmax"))


def test_no_op_escapes_the_cases():
    used = set()
    for text in NETS.values():
        net = settings_of(text).net
        used.add(type(net.cost))
        for layer in net.layers.values():
            used.update(map(type, [layer.connection, *layer.activations]))
    registry = built_in_registry()
    for family in (Layer, Activation, Cost):
        assert [name for name, op in registry.members(family).items() if op not in used] == []
