"""Checks a net node by node, so that a mistake is laid at its own layer and at no other."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from will.backends.base import Backend
from will.backends.harness import Harness, Key, Results, Values
from will.backends.ties import find_ties
from will.backends.verification import SAMPLES, TOLERANCE, result_errors
from will.base.arrays import Array
from will.builder.plugins import blame_plugin
from will.costs.base import Cost
from will.errors import WillError
from will.lengths.ops import Lengths
from will.net import Net, Node
from will.plan.kernel import Kernel, Site
from will.plan.parameters import Parameters
from will.plan.user_rules import UserRule
from will.runtime.memory_estimate import require_memory

GRADIENT_TOLERANCE = 1e-5
"""The largest relative error against central differences, in float64."""
_STEPS = (1e-6, 1e-8, 1e-7, 1e-4, 1e-8)
"""Step sizes, each tried in a new direction. A kink spoils a few; a wrong gradient, all."""
_ROUNDING = 16 * float(np.finfo(float).eps)
_DECLARATIONS = {
    "reads_input": (False, "its backward pass reads t.x"),
    "reads_output": (False, "its backward pass reads t.y"),
    "in_place": (True, "it gives other results when its output takes its input's memory"),
}
"""The value that lets a plan reuse memory, and what it means if results then change."""


@dataclass
class Verdict:
    node: Node
    error: float | None = None
    """The largest relative error of a gradient; None if none was measured."""
    mistakes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def check_net(
    net: Net, rules: Sequence[UserRule], backend_for: Callable[[str], Backend | None]
) -> list[Verdict]:
    """A verdict for each node. `backend_for` gives a device's backend, if there is one."""
    reference, backend_for = Backend(np.float64), cache(backend_for)
    require_memory(net, reference, SAMPLES, training=True)
    random, weights = np.random.default_rng(0), _uneven_weights(net)
    outputs = {v: net.random_input(random, SAMPLES, k) for k, v in net.inputs.items() if v.dtype}
    verdicts = []
    for node in (each for each in (*net.nodes, *net.losses) if each.inputs):
        if isinstance(
            node.op, Lengths
        ):  # it has no gradient, and its readers need some that differ
            outputs[node] = random.integers(1, node.op.steps + 1, (SAMPLES, 1, 1, 1))
            continue
        site = Site(
            chain=[node],
            sources=lambda each: each.inputs,
            batch=SAMPLES,
            training=True,
            dtype=reference.dtype,
            device=reference.device,
            with_gradient=net.nodes,
        )
        inputs: dict[Key, Array] = {n: _off_kinks(outputs.get(n), n, random) for n in node.inputs}
        if isinstance(node.op, Cost):
            inputs[node.inputs[1]] = node.op.random_target(random, SAMPLES)
        check = _NodeCheck(site, {**inputs, **weights}, random)
        try:
            with reference.running():
                outputs[node] = check.run()
            for rule in (each for each in rules if each.is_for(node.op)):
                check.compare_rule(rule, backend_for(rule.device))
        except MemoryError:
            raise
        except Exception as error:  # a user's op may raise anything
            plain = str(error) if isinstance(error, WillError) else f"it raised {error!r}"
            check.verdict.mistakes.append(blame_plugin(error) or plain)
        check.verdict.mistakes = list(dict.fromkeys(check.verdict.mistakes))
        verdicts.append(check.verdict)
    return verdicts


def _uneven_weights(net: Net) -> Values:
    """Initial weights, moved off 0 and 1, which hide mistakes and lie on kinks."""
    parameters = Parameters(net, np.zeros)
    parameters.initialise(0)
    random = np.random.default_rng(0)
    weights: dict[Key, Array] = {}
    for name, slot in parameters.slots.items():
        values = weights[name] = slot.view(parameters.values).tensor
        reach = 0.2 / math.sqrt(len(values))
        values += random.uniform(-reach, reach, values.shape)
    return weights


def _off_kinks(values: Array, source: Node, random: np.random.Generator) -> Array:
    """Values like a source's, in the same range, but without the zeros and ties of a relu."""
    if source.dtype and values is not None:  # ids
        return values
    spread = random.uniform(size=(SAMPLES, *source.shape.hwc))
    if values is None or not 1e-6 < np.abs(values).max() < 1e6:  # the data, or a net gone astray
        return spread
    return np.where(values == 0, 0.01 * spread * np.abs(values).max(), values * (1 - 0.1 * spread))


class _NodeCheck:
    def __init__(self, site: Site, values: Values, random: np.random.Generator) -> None:
        self._site, self._node, self._random = site, site.chain[0], random
        self._harness = harness = Harness.reference(site, site.chain)
        own: list[Key] = [*harness.inputs, *harness.parameters]
        self._points: list[Values] = [{key: values[key] for key in own}]
        self._dy = random.normal(size=(SAMPLES, *self._node.shape.hwc))
        self.verdict = Verdict(self._node)

    def run(self) -> Array:
        """Fills in the verdict, and gives the node's output."""
        output = self._output(self._points[0])
        if not np.isfinite(output).all():
            self.verdict.mistakes.append("it gives NaN or inf for finite values from its inputs")
        elif not np.array_equal(output, self._output(self._points[0])):
            self.verdict.remarks.append("not checked: it gives another output each time")
            self._points = []
        else:
            self._add_wide_point()
            for point in self._points:
                self._check_at(point)
        return output

    def _output(self, point: Values) -> Array:
        return self._harness.run(point).output

    def _add_wide_point(self) -> None:
        """Adds a point with large inputs, to reach branches that an untrained net does not."""
        first, usual = self._node.inputs[0], self._points[0]
        if first.dtype:  # ids
            return
        wide = {**usual, first: self._random.normal(0, 4, usual[first].shape)}
        if np.isfinite(self._output(wide)).all():
            self._points.append(wide)

    def _check_at(self, point: Values) -> None:
        results = self._harness.run(point, self._dy)
        self.verdict.mistakes += _false_declarations(self._harness, point, self._dy, results)
        if not self._node.op.true_gradient:
            self.verdict.remarks[:] = ["gradient not checked: it declares true_gradient = False"]
            return
        if self._node.quantised:
            self.verdict.remarks[:] = ["gradient not checked: int8 rounds its input"]
            return
        for key, gradient in results.gradients.items():
            error = math.inf
            for step in _STEPS:
                error = min(error, self._gradient_error(point, key, gradient, step))
                if error <= GRADIENT_TOLERANCE:
                    break
            else:
                wrong = "is wrong" if np.isfinite(gradient).all() else "is NaN or inf"
                self.verdict.mistakes.append(f"the gradient of {self._harness.name(key)} {wrong}")
            self.verdict.error = max(self.verdict.error or 0, error)

    def _gradient_error(self, point: Values, key: Key, gradient: Array, step: float) -> float:
        """A central difference along one random direction, which involves every element.

        Each moves by a share of its own size, so none crosses 0, where most kinks and poles lie.
        """
        x = point[key]
        move = x * self._random.normal(0, step, x.shape)
        above, below = x + move, x - move
        high, low = (self._output({**point, key: each}) for each in (above, below))
        measured = np.sum(self._dy * (high - low)) / (2 * step)
        claimed = np.sum(gradient * (above - below)) / (2 * step)
        rounding = _ROUNDING * np.linalg.norm(self._dy * high) / step
        scale = max(np.linalg.norm(gradient * x), abs(measured)) + rounding / GRADIENT_TOLERANCE
        error = abs(measured - claimed) / (scale + 1e-300)
        return float(error) if np.isfinite(error) else math.inf

    def compare_rule(self, rule: UserRule, backend: Backend | None) -> None:
        name = rule.fast.__name__
        if backend is None:
            self.verdict.remarks.append(f"{name} not checked: this run is not on {rule.device}")
            return
        for training in (True, False):
            site = replace(
                self._site, training=training, dtype=backend.dtype, device=backend.device
            )
            kernel = rule(site)
            if not isinstance(kernel, Kernel):
                self.verdict.remarks.append(f"not used: {kernel}")
                return
            for point in self._points:
                with backend.running():
                    mistakes = self._rule_mistakes(Harness(backend, site, [kernel]), point)
                self.verdict.mistakes += [f"the rule {name}: {each}" for each in mistakes]
        if self._points:
            self.verdict.remarks.append(f"compared with the rule {name}")

    def _rule_mistakes(self, harness: Harness, point: Values) -> list[str]:
        point = {
            key: each.astype(harness.backend.dtype).astype(float) if each.dtype == float else each
            for key, each in point.items()
        }
        reference = Harness.reference(harness.site, harness.nodes)
        slack = find_ties(reference, point, TOLERANCE, as_replica=False)
        dy = np.where(slack > 0, 0, self._dy) if harness.site.training else None
        results = harness.run(point, dy)
        errors = result_errors(harness, results, reference.run(point, dy), slack)
        mistakes = [f"{name} differs from the op's" for name in errors if errors[name] > TOLERANCE]
        if dy is not None:
            mistakes += _false_declarations(harness, point, dy, results)
        return mistakes


def _false_declarations(
    harness: Harness, point: Values, dy: Array, results: Results
) -> Iterator[str]:
    """The declarations that the kernel breaks. `results` come from a run that trusted none."""
    (kernel,) = harness.kernels
    unchanged = all(np.array_equal(results.values[node], point[node]) for node in harness.inputs)
    if not (unchanged or kernel.in_place):
        yield "it changes its input, which other layers may read; work on a copy"
    for name, (bold, meaning) in _DECLARATIONS.items():
        if getattr(kernel, name) == bold and (harness.can_work_in_place or name != "in_place"):
            errors = result_errors(harness, harness.run(point, dy, trusted=[name]), results)
            if max(errors.values()) > TOLERANCE:
                yield f"it declares {name} = {bold}, but {meaning}"
