"""A plan, and the programs that run it on a given number of samples."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from will.base.arrays import Array
from will.matrix import Matrix
from will.net import Net, Node
from will.ops.base import Batch
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site
from will.plan.memory import ARENA, Buffer, Memory
from will.plan.parameters import Parameters
from will.plan.steps import Graph, Step


class Machine(Protocol):
    """What a plan asks of a backend."""

    dtype: np.dtype[Any]
    device: str
    threads: int

    def free_memory(self) -> float: ...
    def choose(self, site: Site) -> Kernel: ...
    def zeros(self, count: int, dtype: DTypeLike | None = None) -> Array: ...
    def link(self, actions: Sequence[Action]) -> Action: ...


class Plan:
    """How to compute `results` for up to `batch` samples. Making one allocates nothing.

    A training plan gives the net's losses, and has a backward pass. A plan that runs between
    its steps takes it as `beside`, and borrows its idle memory.
    """

    def __init__(
        self,
        net: Net,
        results: Iterable[Node],
        training: bool,
        batch: int,
        backend: Machine,
        beside: Plan | None = None,
    ) -> None:
        self.net, self.batch, self.backend = net, batch, backend
        self.graph = Graph(net, results, training)
        self.steps = self.graph.steps(
            backend.choose, batch, backend.dtype, backend.device, weights_change=bool(beside)
        )
        self._beside = beside
        self.memory = Memory(self.graph, self.steps, batch, backend.dtype)
        self._regions: dict[int, Array] = {}

    @property
    def bytes(self) -> int:
        return sum(self.memory.regions)

    def for_fewer(self, batch: int) -> Plan:
        """The same kernels, with buffers of its own for only so many samples."""
        other = copy.copy(self)
        other.batch, other._regions = batch, {}
        other.memory = Memory(self.graph, self.steps, batch, self.backend.dtype)
        return other

    def view(self, buffer: Buffer, samples: int) -> Matrix:
        place = slice(buffer.offset, buffer.offset + buffer.bytes(samples))
        values = self._region(buffer.region)[place].view(buffer.dtype)
        return Matrix.sharing(values.reshape(-1, *buffer.shape.hwc))

    def _region(self, region: int) -> Array:
        size, beside = self.memory.regions[region], self._beside
        if region == ARENA and beside and beside.memory.regions[ARENA] >= size:
            return beside._region(ARENA)
        if region not in self._regions:
            self._regions[region] = self.backend.zeros(size, np.uint8)
        return self._regions[region]


class Pass(NamedTuple):
    """One step's work in one direction."""

    step: Step
    direction: str
    actions: list[Action]


class Program:
    """A plan bound to its buffers: fill `inputs`, `targets` and `weights`, `run`, read `value`."""

    def __init__(self, plan: Plan, samples: int, parameters: Parameters, batch: Batch) -> None:
        if not 1 <= samples <= plan.batch:
            raise ValueError(f"the plan is for 1 to {plan.batch} samples, not {samples}")
        self.plan, self.samples = plan, samples
        self._parameters, self._batch = parameters, batch
        self._prepared_for = -1
        self._values: dict[Node, Matrix] = {}
        bound = [(step, self._bind(step)) for step in plan.steps]
        self.preparations = [Pass(s, "prepare", s.kernel.prepare(b)) for s, b in bound]
        self.passes = [Pass(s, "forward", s.kernel.forward(b)) for s, b in bound]
        self.passes += [
            Pass(s, "backward", s.kernel.backward(b)) for s, b in reversed(bound) if s.has_backward
        ]
        self._prepare = plan.backend.link([a for each in self.preparations for a in each.actions])
        sums = parameters.sums_of_tied(plan.graph.with_gradient)
        self._compute = plan.backend.link(
            [*(a for each in self.passes for a in each.actions), *sums]
        )
        net, used, gradients = plan.net, plan.memory.values, plan.memory.gradients
        self.inputs = {name: self.value(node) for name, node in net.inputs.items() if node in used}
        outputs = net.outputs.items()
        self.targets = {k: self.value(v.target) for k, v in outputs if v.target in used}
        self.weights = {
            k: plan.view(gradients[v.loss], samples) for k, v in outputs if v.loss in gradients
        }
        """Each sample's weight in an output's gradient, usually 1 / batch."""

    def value(self, node: Node) -> Matrix:
        """A result or an input, as (N, H, W, C)."""
        if node not in self._values:
            buffer = self.plan.memory.values[self.plan.graph.stand_in[node]]
            self._values[node] = self.plan.view(buffer, self.samples)
        return self._values[node]

    def run(self) -> None:
        if self._prepared_for != self._parameters.version:
            self._prepare()
            self._prepared_for = self._parameters.version
        self._compute()

    def _bind(self, step: Step) -> Binding:
        memory, y = self.plan.memory, self.value(step.output)

        def view(buffer: Buffer) -> Matrix:
            return self.plan.view(buffer, self.samples)

        dx = [
            Gradient(view(memory.gradients[source]), add) if source in memory.gradients else None
            for source, add in zip(step.inputs, memory.adds.get(step, ()), strict=False)
        ]
        return Binding(
            inputs=[self.value(source) for source in step.inputs],
            y=y,
            dx=dx,
            dy=view(memory.gradients[step.output]) if step.has_backward else y,
            saved={name: view(buffer) for name, buffer in memory.saved[step].items()},
            parameters=self._parameters,
            batch=self._batch,
        )
