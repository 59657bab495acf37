"""A kernel may round differently from the reference at a tie, and may not be wrong anywhere."""

import copy

import numpy as np
import pytest

from will.activations.elementwise import Relu
from will.backends import verification
from will.backends.base import Backend
from will.backends.harness import Harness
from will.backends.ties import find_ties
from will.backends.verification import relative_error
from will.checks.cases import CASES, Case
from will.checks.compare import compare
from will.layers.pool import Pool
from will.plan.kernel import Site
from will.plan.reference import ReferenceKernel


def ties_of(layer, x):
    """For one row of values, which outputs of the layer's ops are ties."""
    net = Case([f"data = {len(x)}, 1", layer]).settings().net
    site = Site(net.nodes[1:], lambda node: node.inputs, 1, True, np.dtype(float), "cpu", ())
    values = {net.input: np.reshape(x, (1, 1, -1, 1)).astype(float)}
    return (find_ties(Harness.reference(site, site.chain), values, 1e-4, False) > 0).ravel()


@pytest.mark.parametrize(
    ("active", "kink"),
    [
        ("relu", 0),
        ("leaky_relu", 0),
        ("selu", 0),
        ("clipped_relu", 0.5),
        ("relu; threshold = 0.3", 0.3),
        ("tanh, clipped_relu", np.arctanh(0.5)),
        ("formula; formula = abs(x - 0.7)", 0.7),
        ("formula; formula = x + floor(x / 3)", 0),
    ],
)
def test_values_beside_a_kink_are_ties_and_no_others(active, kink):
    x = [kink - 1e-6, kink + 1e-6, kink - 0.01, kink + 0.01, -2, 2]
    assert ties_of(f"type = direct; active = {active}", x).tolist() == [True] * 2 + [False] * 4


def test_smooth_ops_have_no_ties():
    x = np.linspace(-5, 5, 999)
    assert not ties_of("type = direct; active = gelu, silu, tanh, softplus", x).any()


def test_near_maxima_are_ties_but_equal_ones_are_checked():
    x = [1, 1 + 1e-7, 0.5, 0.5, 0, 0, 0.2, 0.3]
    assert ties_of("type = pool; window = 2, 1", x).tolist() == [True, False, False, False]


def backend_with(variant):
    """It runs a subclass of an op in that op's place."""

    def rule(site):
        if type(site.chain[0].op) is not variant.__base__:
            return None
        kernel = ReferenceKernel(site, "planted")
        kernel.op = copy.copy(kernel.op)
        kernel.op.__class__, kernel.reads_input, kernel.in_place = variant, True, False
        return kernel

    backend = Backend()
    backend.rules.append(rule)
    return backend


class RoundsOtherwise(Relu):
    def slope(self, x, a):
        return x > 1e-4


def test_rounding_across_a_kink_does_not_fail_a_kernel(monkeypatch):
    net = Case(["node = 1", "type = full; node = 20000; active = relu"]).settings().net
    assert compare(net, backend_with(RoundsOtherwise)).passed
    monkeypatch.setattr(verification, "find_ties", lambda *given: 0 * find_ties(*given))
    assert "relu: the gradient of" in compare(net, backend_with(RoundsOtherwise)).mismatch


class LastMaximumWins(Pool):
    def backward(self, t):
        t.x.tensor += 1e-5 * np.arange(t.x.tensor.shape[2])[:, None]
        return super().backward(t)


class SlopeAtZero(Relu):
    def slope(self, x, a):
        return x >= 0


@pytest.mark.parametrize(
    ("wrong", "case"), [(LastMaximumWins, "max pool"), (SlopeAtZero, "full_connect, sgd")]
)
def test_an_exact_tie_must_be_broken_as_the_reference_does(wrong, case):
    result = compare(CASES[case].settings().net, backend_with(wrong))
    assert "the gradient of the input" in result.mismatch


def test_nan_passes_only_where_the_reference_has_no_value():
    assert relative_error(np.array([np.nan, 2]), np.array([np.nan, 2])) == 0
    assert relative_error(np.array([np.nan, 2]), np.array([1, 2]), slack=5) == np.inf
    assert relative_error(np.array([0, 3]), np.array([np.nan, 2])) == 0.5
