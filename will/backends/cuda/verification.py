"""Runs a kernel on the GPU and the reference on the host, on a little random data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from will.backends.cuda.toolbox import Toolbox
from will.backends.cuda.update import fused_update
from will.base.arrays import Array, to_device, to_host
from will.matrix import Matrix
from will.net import Node
from will.ops.base import Batch, Parameter
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site
from will.plan.parameters import Parameters
from will.plan.reference import ReferenceKernel
from will.plan.update import Update

_SAMPLES = 3
_UPDATED = 300


def kernel_fault(tools: Toolbox, kernel: Kernel, site: Site) -> str | None:
    """What the kernel gets wrong, at its real shapes, if anything."""
    references = [ReferenceKernel(replace(site, chain=[node]), "") for node in kernel.nodes]
    expected = _Trial(site, kernel.nodes, "cpu").results(references)
    return _fault(tools, _Trial(site, kernel.nodes, "cuda").results([kernel]), expected)


def update_fault(tools: Toolbox, updates: Sequence[Update]) -> str | None:
    def results(
        device: str, actions: Callable[[list[Update]], Sequence[Action]]
    ) -> dict[str, Array]:
        random = np.random.default_rng(0)

        def draw(count: int, low: float) -> Matrix:
            values = random.uniform(low, 0.9, (1, count)).astype(tools.dtype)
            return Matrix.sharing(to_device(values, device))

        small = [
            replace(
                each,
                weight=draw(_UPDATED + at, -0.9),
                gradient=draw(_UPDATED + at, -0.9),
                state=[draw(_UPDATED + at, 0.1) for _ in each.state],
                scalars=[draw(1, 0.5) for _ in each.scalars],
            )
            for at, each in enumerate(updates)
        ]
        for action in actions(small):
            action()
        return {
            f"{'solver state' if place else 'the weights'} ({at}, {place})": to_host(matrix.tensor)
            for at, each in enumerate(small)
            for place, matrix in enumerate([each.weight, *each.state])
        }

    expected = results("cpu", lambda small: small)
    return _fault(tools, results("cuda", lambda small: [fused_update(tools, small)]), expected)


def _fault(tools: Toolbox, found: Mapping[str, Array], expected: Mapping[str, Array]) -> str | None:
    tolerance = 1e-9 if tools.dtype == np.float64 else 5e-3 if tools.tf32 else 5e-4
    for name, wanted in expected.items():
        defined = np.isfinite(wanted)  # a formula such as log(x) has no value for half of the data
        scale = np.abs(wanted[defined]).max(initial=0.01)
        error = np.abs(found[name][defined] - wanted[defined]).max(initial=0) / scale
        if not error <= tolerance:
            return f"the relative error of {name} is {error:.2g}"
    return None


class _Trial(Parameters):
    """The same data on either device, and the parameters of a few nodes alone.

    All values are small multiples of powers of two, so that products and sums are exact, even in
    TF32: otherwise rounding could put the two sides on either side of relu's kink. It also makes
    ties, which pooling must break alike.
    """

    def __init__(self, site: Site, nodes: Sequence[Node], device: str) -> None:
        self._site, self._nodes, self._device = site, nodes, device
        self._random = np.random.default_rng(0)
        self._values = {
            node: {key: self._parameter(each) for key, each in node.parameters.items()}
            for node in nodes
        }
        self._gradients = {
            node: {
                key: self._blank(self._values[node][key].tensor.shape)
                for key, each in node.parameters.items()
                if each.trainable and not node.frozen
            }
            for node in nodes
        }

    def of(self, node: Node) -> dict[str, Matrix]:
        return self._values[node]

    def gradients_of(self, node: Node) -> dict[str, Matrix]:
        return self._gradients[node]

    def results(self, kernels: Sequence[Kernel]) -> dict[str, Array]:
        """Of running `kernels`, which cover the nodes, one after the other."""
        return {name: to_host(each.tensor).copy() for name, each in self._run(kernels)}

    def _run(self, kernels: Sequence[Kernel]) -> Iterator[tuple[str, Matrix]]:
        site, last = self._site, self._nodes[-1]
        sources = site.sources(self._nodes[0])
        inputs = [self._draw((_SAMPLES, *each.shape.hwc), 4) for each in sources]
        dy = self._draw((_SAMPLES, *last.shape.hwc), 4)
        dx = [self._draw(each.tensor.shape, 64) for each in inputs]
        rng_key = to_device(np.array([0x9E3779B9, 12345], np.uint32), self._device)
        batch = Batch(rng_key, total=_SAMPLES, first=1)
        bindings: list[Binding] = []
        for kernel in kernels:
            y = self._blank((_SAMPLES, *kernel.nodes[-1].shape.hwc))
            saved = {
                name: self._blank((_SAMPLES if each.per_sample else 1, *each.shape.hwc), each.dtype)
                for name, each in kernel.saved().items()
            }
            between = dy if kernel is kernels[-1] else self._blank(y.tensor.shape)
            below = [Gradient(each.dy, False) for each in bindings[-1:]]
            bindings.append(Binding(inputs, y, below, between, saved, self, batch))
            for action in kernel.prepare(bindings[-1]) + kernel.forward(bindings[-1]):
                action()
            inputs = [y]
        yield "the output", inputs[0]
        yield from self._named("the", self._values)
        for add in (True, False) if last in site.with_gradient else ():
            wanted = [
                Gradient(matrix, add) if node in site.with_gradient else None
                for node, matrix in zip(sources, dx, strict=True)
            ]
            bindings[0] = replace(bindings[0], dx=wanted)
            for kernel, binding in zip(reversed(kernels), reversed(bindings), strict=True):
                for action in kernel.backward(binding):
                    action()
            yield f"the input's gradient, {'added' if add else 'written'},", dx[0]
            yield from self._named("the gradient of the", self._gradients)

    def _named(
        self, prefix: str, matrices: Mapping[Node, Mapping[str, Matrix]]
    ) -> Iterator[tuple[str, Matrix]]:
        for own in matrices.values():
            yield from ((f"{prefix} {key}", matrix) for key, matrix in own.items())

    def _parameter(self, parameter: Parameter) -> Matrix:
        fan_in = parameter.size // parameter.shape[0]
        shape, parts = (fan_in, parameter.shape[0]), 8 << round(math.log2(fan_in) / 2)
        return self._draw(shape, parts, low=-8 if parameter.trainable else 1)

    def _draw(self, shape: tuple[int, ...], parts: int, low: int = -8) -> Matrix:
        whole = self._random.integers(low, 9, shape, np.int8)
        return self._matrix(np.divide(whole, parts, dtype=self._site.dtype))

    def _blank(self, shape: tuple[int, ...], dtype: str | None = None) -> Matrix:
        """Not zeros, which would hide a kernel that adds where it should write."""
        return self._matrix(np.full(shape, 77, dtype or self._site.dtype))

    def _matrix(self, values: Array) -> Matrix:
        return Matrix.sharing(to_device(values, self._device))
