"""Checks a net node by node, so that a mistake is laid at its own layer and at no other."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array
from will.builder.plugins import blame_plugin
from will.checks.harness import OUTPUT, SAMPLES, Harness, Values, input_names
from will.checks.measure import TOLERANCE, relative_error, uneven_weights
from will.errors import WillError
from will.net import Net, Node
from will.plan.kernel import Kernel
from will.plan.reference import ReferenceKernel
from will.plan.user_rules import UserRule
from will.runtime.memory_estimate import require_memory

GRADIENT_TOLERANCE = 1e-5
_STEPS = (1e-6, 1e-8, 1e-7, 1e-4, 1e-8)
"""Tried in turn, each in a new direction. A kink spoils a few; a wrong gradient fails them all."""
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
    """`backend_for` gives what a user's rule for that device would run on, if it is at hand."""
    reference = Backend(np.float64)
    require_memory(net, reference, SAMPLES, training=True)
    bench = Harness(net, reference)
    random = np.random.default_rng(0)

    @cache
    def bench_for(device: str) -> Harness | None:
        backend = backend_for(device)
        return Harness(net, backend) if backend else None

    bench.parameters.load(uneven_weights(bench.parameters, 0))
    outputs = {net.input: net.random_input(random, SAMPLES)} if net.input.dtype else {}
    verdicts = []
    for node in [*net.nodes[1:], net.loss]:
        inputs = [_off_kinks(outputs.get(each), each, random) for each in node.inputs]
        check = _NodeCheck(bench, node, inputs, random)
        try:
            with bench.backend.running():
                outputs[node] = check.run()
            for rule in (each for each in rules if each.is_for(node.op)):
                check.compare_rule(rule, bench_for(rule.device))
        except MemoryError:
            raise
        except Exception as error:  # a user's op may raise anything
            plain = str(error) if isinstance(error, WillError) else f"it raised {error!r}"
            check.verdict.mistakes.append(blame_plugin(error) or plain)
        check.verdict.mistakes = list(dict.fromkeys(check.verdict.mistakes))
        verdicts.append(check.verdict)
    return verdicts


def _off_kinks(values: Array, source: Node, random: np.random.Generator) -> Array:
    """Values like a source's, in the same range, but without the zeros and ties of a relu."""
    if source.dtype and values is not None:  # ids
        return values
    spread = random.uniform(size=(SAMPLES, *source.shape.hwc))
    if values is None or not 1e-6 < np.abs(values).max() < 1e6:  # the data, or a net gone astray
        return spread
    return np.where(values == 0, 0.01 * spread * np.abs(values).max(), values * (1 - 0.1 * spread))


class _NodeCheck:
    def __init__(
        self, bench: Harness, node: Node, inputs: list[Array], random: np.random.Generator
    ) -> None:
        self._bench, self._node, self._random = bench, node, random
        self._kernel = ReferenceKernel(bench.site(node), "")
        weights = {key: each.tensor.copy() for key, each in bench.parameters.of(node).items()}
        self._points: list[Values] = [dict(zip(input_names(node), inputs, strict=True)) | weights]
        self._dy = random.normal(size=(SAMPLES, *node.shape.hwc))
        self.verdict = Verdict(node)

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
        return self._bench.run(self._kernel, point)[OUTPUT]

    def _add_wide_point(self) -> None:
        """An untrained net's values are small; training will reach an op's other branches."""
        if self._node.inputs[0].dtype:  # ids
            return
        first, usual = input_names(self._node)[0], self._points[0]
        wide = {**usual, first: self._random.normal(0, 4, usual[first].shape)}
        if np.isfinite(self._output(wide)).all():
            self._points.append(wide)

    def _check_at(self, point: Values) -> None:
        results = self._bench.run(self._kernel, point, self._dy)
        self.verdict.mistakes += self._false_declarations(self._bench, self._kernel, point, results)
        if not self._node.op.true_gradient:
            self.verdict.remarks[:] = ["gradient not checked: it declares true_gradient = False"]
            return
        for name in list(results)[1:]:
            error = math.inf
            for step in _STEPS:
                error = min(error, self._gradient_error(point, name, results[name], step))
                if error <= GRADIENT_TOLERANCE:
                    break
            else:
                wrong = "is wrong" if np.isfinite(results[name]).all() else "is NaN or inf"
                self.verdict.mistakes.append(f"the gradient of {name} {wrong}")
            self.verdict.error = max(self.verdict.error or 0, error)

    def _gradient_error(self, point: Values, name: str, gradient: Array, step: float) -> float:
        """A central difference along one random direction, which involves every element.

        Each moves by a share of its own size, so none crosses 0, where most kinks and poles lie.
        """
        x = point[name]
        move = x * self._random.normal(0, step, x.shape)
        above, below = x + move, x - move
        high, low = (self._output({**point, name: each}) for each in (above, below))
        measured = np.sum(self._dy * (high - low)) / (2 * step)
        claimed = np.sum(gradient * (above - below)) / (2 * step)
        rounding = _ROUNDING * np.linalg.norm(self._dy * high) / step
        scale = max(np.linalg.norm(gradient * x), abs(measured)) + rounding / GRADIENT_TOLERANCE
        error = abs(measured - claimed) / (scale + 1e-300)
        return float(error) if np.isfinite(error) else math.inf

    def _false_declarations(
        self, bench: Harness, kernel: Kernel, point: Values, results: Values
    ) -> Iterator[str]:
        """`results` are those of the bench's last run."""
        if bench.overwrote_input and not kernel.in_place:
            yield "it changes its input, which other layers may read; work on a copy"
        same_shape = [(each.shape, each.dtype) for each in self._node.inputs] == [
            (self._node.shape, self._node.dtype)
        ]
        for name, (bold, meaning) in _DECLARATIONS.items():
            matters = getattr(kernel, name) == bold and (same_shape or name != "in_place")
            if matters and _differences(bench.run(kernel, point, self._dy, [name]), results):
                yield f"it declares {name} = {bold}, but {meaning}"

    def compare_rule(self, rule: UserRule, bench: Harness | None) -> None:
        name = rule.fast.__name__
        if bench is None:
            self.verdict.remarks.append(f"{name} not checked: this run is not on {rule.device}")
            return
        for training in (True, False):
            kernel = rule(bench.site(self._node, training))
            if not isinstance(kernel, Kernel):
                self.verdict.remarks.append(f"not used: {kernel}")
                return
            for point in self._points:
                mistakes = self._rule_mistakes(bench, kernel, point, training)
                self.verdict.mistakes += [f"the rule {name}: {each}" for each in mistakes]
        if self._points:
            self.verdict.remarks.append(f"compared with the rule {name}")

    def _rule_mistakes(
        self, bench: Harness, kernel: Kernel, point: Values, training: bool
    ) -> list[str]:
        point = {
            key: each.astype(bench.backend.dtype) if each.dtype.kind == "f" else each
            for key, each in point.items()
        }
        dy = self._dy if training else None
        reference = ReferenceKernel(self._bench.site(self._node, training), "")
        with self._bench.backend.running():
            expected = self._bench.run(reference, point, dy)
        with bench.backend.running():
            results = bench.run(kernel, point, dy)
            mistakes = [
                f"{key if key == OUTPUT else f'the gradient of {key}'} differs from the op's"
                for key in _differences(results, expected)
            ]
            if training:
                mistakes += self._false_declarations(bench, kernel, point, results)
        return mistakes


def _differences(actual: Values, expected: Values) -> list[str]:
    """Where the expected values are not finite, that has been reported already."""
    finite = (name for name, values in expected.items() if np.isfinite(values).all())
    return [name for name in finite if relative_error(actual[name], expected[name]) > TOLERANCE]
