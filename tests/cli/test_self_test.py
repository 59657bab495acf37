"""`will --test` alone passes the real kernels, and catches planted wrong ones."""

import itertools
import json

import numpy as np
import pytest
from support import will

from will.activations.base import Activation
from will.backends import verification
from will.backends.base import Backend
from will.builder.builtins import built_in_registry
from will.checks.cases import CASES
from will.checks.kernels import check_kernels
from will.cli import self_test
from will.costs.base import Cost
from will.layers.base import Layer
from will.plan.reference import ReferenceKernel
from will.solvers.base import Solver

DENSE = {name: CASES[name] for name in ("full_connect, sgd", "huber, rms_prop")}


def planted(op, direction, spoil):
    """A backend whose kernel for `op` is the reference, followed by `spoil(binding, node)`."""

    class Spoilt(ReferenceKernel):
        pass

    def actions(self, binding):
        right = getattr(ReferenceKernel, direction)(self, binding)
        return [*right, lambda: spoil(binding, self.node)]

    setattr(Spoilt, direction, actions)

    def planted_rule(site):
        return Spoilt(site, "planted") if site.chain[0].op.name == op else None

    backend = Backend()
    backend.rules.append(planted_rule)
    return backend


def scale(matrix, factor):
    matrix.tensor[...] *= factor


@pytest.mark.slow
def test_every_kernel_of_this_machine_passes(monkeypatch):
    counts, relative_error = [], verification.relative_error
    find_ties = verification.find_ties

    def watched(actual, expected, least_scale=0, slack=0):
        assert np.isfinite(expected).all() and np.isfinite(slack).all()  # so all are compared
        return relative_error(actual, expected, least_scale, slack)

    def counted(*arguments):
        counts.append((np.count_nonzero(slack := find_ties(*arguments)), slack.size))
        return slack

    monkeypatch.setattr(verification, "find_ties", counted)
    monkeypatch.setattr(verification, "relative_error", watched)
    result = will("--test", "--json")
    facts = json.loads(result.stdout)
    assert [device["failures"] for device in facts["devices"]] == [[]] * len(facts["devices"])
    assert [case["name"] for case in facts["devices"][0]["cases"]] == list(CASES)
    assert result.exit_code == 0
    ties, outputs = np.sum(counts, axis=0)
    assert 0 < ties < 0.002 * outputs


@pytest.mark.parametrize(
    ("op", "direction", "spoil", "message"),
    [
        ("relu", "forward", lambda b, _: scale(b.y, 1.001), "is off by"),
        ("relu", "forward", lambda b, _: b.y.tensor[-1, ..., -1].fill(np.nan), "is not finite"),
        ("relu", "forward", lambda b, _: scale(b.y, 1 + (b.y.columns < 9)), "is off by"),
        ("relu", "backward", lambda b, _: scale(b.dx[0].matrix, 1.001), "relu: the gradient of"),
        ("relu", "backward", lambda b, _: 1 / 0, "ZeroDivisionError"),
        ("bn", "backward", lambda b, n: scale(b.parameters.of(n)["running_var"], 2), "running_var"),
    ],
)
def test_a_wrong_kernel_is_caught(op, direction, spoil, message):
    (failure,) = check_kernels(planted(op, direction, spoil), DENSE).failures
    assert message in failure


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_kernel_that_is_wrong_in_any_one_call_is_caught(direction):
    def failures(wrong):
        def spoil(binding, _):
            if next(calls) in wrong:
                scale(binding.y if direction == "forward" else binding.dx[0].matrix, 1000)

        calls, case = itertools.count(), {"dense": CASES["full_connect, sgd"]}
        return check_kernels(planted("relu", direction, spoil), case).failures, next(calls)

    none, calls = failures([])
    assert (none, calls >= 4) == ([], True)
    for wrong in [range(6), *([call] for call in range(calls))]:
        assert failures(wrong)[0], wrong


def test_a_wrong_solver_step_is_caught():
    class Twice(Backend):
        def update(self, updates):
            return [*updates, updates[-1]]

    failures = check_kernels(Twice(), DENSE).failures
    assert ["the solver's" in failure for failure in failures] == [True, True]


def test_a_rule_that_no_case_reaches_is_a_failure():
    (failure,) = check_kernels(planted("conv", "forward", None), DENSE).failures
    assert failure == "no case reached the rule planted.<locals>.planted_rule"


def test_a_mismatch_exits_with_1_and_shows_the_kernel(monkeypatch):
    backend = planted("relu", "forward", lambda binding, _: scale(binding.y, 2))
    monkeypatch.setattr(self_test, "host_backend", lambda *_: backend)
    monkeypatch.setattr(self_test, "CASES", DENSE)
    result = will("--test")
    assert result.exit_code == 1
    assert "relu: reference (planted)" in result.stdout
    assert "FAILED on the CPU, 1 thread: full_connect, sgd: " in result.stdout


def test_the_cases_use_every_op_and_solver():
    used = set()
    for case in CASES.values():
        net = case.settings().net
        used |= {type(node.op) for node in [*net.nodes, net.loss]}
        used |= {type(layer.solver) for layer in net.layers.values()}
    registry = built_in_registry()
    families = (Layer, Activation, Cost, Solver)
    kinds = [kind for family in families for kind in registry.members(family).values()]
    assert [kind.name for kind in kinds if kind not in used] == ["none"]
