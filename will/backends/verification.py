"""Compares a kernel, or a solver's update, with the float64 reference, by one tolerance rule."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from will.backends.base import Backend
from will.backends.harness import DECLARATIONS, Harness, Key, Results, Values
from will.backends.ties import LINEAR, find_ties, largest
from will.base.arrays import Array, to_device, to_host
from will.costs.base import Cost
from will.layers.base import IdLayer
from will.lengths.ops import Lengths
from will.matrix import Matrix
from will.net import Node
from will.ops.base import Parameter
from will.plan.kernel import Action, Kernel, Site
from will.plan.update import Update

SAMPLES = 3
TOLERANCE = 1e-4
"""How far a result may lie from the reference, relative to the reference's largest value."""
_TF32_TOLERANCE = 5 * 2.0**-10
_INT8_SLACK = 1e-2  # a value on the edge between two whole numbers may round either way
_LARGEST_DEFINED = 1e30  # beyond it, float32 may overflow on the way
_MOST_UPDATED = 20_000

Errors = dict[str, float]
"""The relative error of each result, under its name in a message; inf for NaN."""


def tolerance(tf32: bool = False) -> float:
    """The limit on a relative error. TF32 keeps only 10 bits of each factor."""
    return _TF32_TOLERANCE if tf32 else TOLERANCE


def relative_error(
    actual: Array, expected: Array, least_scale: float = 0, slack: Array | float = 0
) -> float:
    """The largest error over the largest value. NaN gives inf, unless the reference has it too."""
    with np.errstate(all="ignore"):
        defined = np.abs(expected) < _LARGEST_DEFINED
        beyond = np.where(np.isinf(slack), 0, np.abs(actual - expected) - slack)
        scale = max(np.abs(expected).max(where=defined, initial=0), least_scale, 1e-30)
        error = beyond.max(where=defined, initial=0) / scale
    return float(error) if np.isfinite(error) else math.inf


def mismatch(errors: Mapping[str, float], limit: float = TOLERANCE) -> str | None:
    """The worst error in words, if it is beyond the limit."""
    what, error = max(errors.items(), key=lambda item: item[1])
    if error <= limit:
        return None
    return f"{what} is not finite" if error == math.inf else f"{what} is off by {error:.1e}"


def result_errors(
    harness: Harness, actual: Results, expected: Results, slack: Array | float = 0
) -> Errors:
    """The errors of the output, the running statistics and the gradients."""
    errors = {"the output": relative_error(actual.output, expected.output, slack=slack)}
    for name in harness.parameters:
        errors[harness.name(name)] = relative_error(actual.values[name], expected.values[name])
    # A gradient of one element may be a sum that happens to cancel.
    least = 0.01 * max(map(largest, expected.gradients.values()), default=0)
    for key, wanted in expected.gradients.items():
        error = relative_error(actual.gradients[key], wanted, least)
        errors[f"the gradient of {harness.name(key)}"] = error
    return errors


def verify_kernel(
    backend: Backend,
    site: Site,
    kernel: Kernel,
    samples: int = SAMPLES,
    seed: int | Sequence[int] = 0,
    as_replica: bool = True,
    limit: float = TOLERANCE,
) -> Errors:
    """A kernel's errors at its real shapes, on random values. Call it in `backend.running()`.

    It runs once in memory that is reused as it declares, and once adding to its inputs' gradients.
    """
    random, last = np.random.default_rng(seed), kernel.nodes[-1]
    harness, reference = Harness(backend, site, [kernel]), Harness.reference(site, kernel.nodes)
    values = _random_values(harness, samples, random)
    in_int8, dy = any(node.quantised for node in kernel.nodes), None
    slack = np.zeros((samples, *last.shape.hwc))
    if not in_int8:
        slack = find_ties(reference, values, limit, as_replica)
    if last in site.with_gradient:
        dy = np.where(slack > 0, 0, _floats(random.normal(size=slack.shape)))
    expected = reference.run(values, dy, as_replica=as_replica)
    slack += in_int8 * _INT8_SLACK * largest(expected.output)
    actual = harness.run(values, dy, trusted=DECLARATIONS, as_replica=as_replica)
    errors = result_errors(harness, actual, expected, slack)
    earlier: Values = {
        node: _floats(random.uniform(-1, 1, dx.shape) * min(largest(dx), _LARGEST_DEFINED))
        for node, dx in expected.gradients.items()
        if isinstance(node, Node)
    }
    totals = {key: dx + earlier.get(key, 0) for key, dx in expected.gradients.items()}
    actual = harness.run(values, dy, added_to=earlier, as_replica=as_replica)
    again = result_errors(harness, actual, replace(expected, gradients=totals), slack)
    for node in () if kernel.in_place else harness.inputs:
        again[harness.name(node)] = relative_error(actual.values[node], values[node])
    return errors | {f"{name}, in a second run,": error for name, error in again.items()}


def verify_updates(
    backend: Backend,
    updates: Sequence[Update],
    actions: Callable[[Sequence[Update]], Sequence[Action]],
) -> Errors:
    """Compare what `actions` makes of the updates with their plain maths, on random values."""

    def results(on: Backend, make: Callable[[Sequence[Update]], Sequence[Action]]) -> list[Update]:
        random = np.random.default_rng(0)

        def draw(like: Matrix, low: float) -> Matrix:
            size = like.tensor.size
            shape = like.tensor.shape if size <= _MOST_UPDATED else (1, 300 + size % 64)
            values = on.zeros(math.prod(shape)).reshape(shape)
            drawn = _floats(random.uniform(low, 0.9, shape))
            values[...] = to_device(drawn.astype(on.dtype), on.device)
            return Matrix.sharing(values)

        own = [
            replace(
                each,
                weight=draw(each.weight, -0.9),
                gradient=draw(each.gradient, -0.9),
                state=[draw(state, 0.1) for state in each.state],
                scalars=[draw(scalar, 0.5) for scalar in each.scalars],
            )
            for each in updates
        ]
        on.link(make(own))()
        return own

    errors: Errors = {}
    for pair in zip(results(backend, actions), results(Backend(np.float64), list), strict=True):
        matrices = zip(*([each.weight, *each.state] for each in pair), strict=True)
        for place, (actual, expected) in enumerate(matrices):
            name = "the solver's state" if place else "the solver's step"
            error = relative_error(to_host(actual.tensor), expected.tensor)
            errors[name] = max(error, errors.get(name, 0))
    return errors


def _random_values(harness: Harness, samples: int, random: np.random.Generator) -> Values:
    op = harness.nodes[0].op
    values: dict[Key, Array] = {}
    for place, node in enumerate(harness.inputs):
        shape = (samples, *node.shape.hwc)
        if isinstance(node.op, Lengths):
            values[node] = random.integers(1, node.op.steps + 1, shape)
        elif node.dtype:
            count = op.id_count() if isinstance(op, IdLayer) else 2**63 - 1
            values[node] = random.integers(count, size=shape)
        elif isinstance(op, Cost):
            values[node] = _floats(
                op.random_target(random, samples) if place else random.normal(size=shape)
            )
        else:
            values[node] = x = _floats(random.normal(size=shape))
            if type(op) not in LINEAR and samples > 1:  # zeros and exact ties, in the first sample
                x[0] = random.choice([0, *_floats(random.normal(size=5))], shape[1:])
    return values | {name: _random_parameter(p, random) for name, p in harness.parameters.items()}


def _random_parameter(parameter: Parameter, random: np.random.Generator) -> Array:
    """Values near the initial ones, but off 0 and 1, which hide mistakes."""
    spread = random.uniform(-1, 1, parameter.shape) / math.sqrt(parameter.size / parameter.shape[0])
    stored = 1.7 * spread if parameter.start is None else np.add(parameter.start, 0.2 * spread)
    return _floats(parameter.from_stored(stored))


def _floats(values: Array) -> Array:
    """Values rounded to float32, so that both sides get exactly the same numbers."""
    return values.astype(np.float32).astype(np.float64)
