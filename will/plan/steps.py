"""Decides what is computed at all, and which kernel computes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.net import Net, Node
from will.plan.kernel import Kernel, Site

_LONGEST_CHAIN = 16


@dataclass(frozen=True, eq=False)
class Step:
    kernel: Kernel
    inputs: tuple[Node, ...]
    has_backward: bool

    @property
    def output(self) -> Node:
        return self.kernel.nodes[-1]


class Graph:
    """The nodes that `results` depend on, without the ops that change nothing."""

    def __init__(self, net: Net, results: Iterable[Node], training: bool) -> None:
        self.training = training
        everything = [*(each.target for each in net.outputs.values()), *net.nodes, *net.losses]
        self.stand_in: dict[Node, Node] = {}
        """For each node, the one that really holds its value."""
        for node in everything:
            skipped = node.inputs and node.op.is_identity(training)
            self.stand_in[node] = self.stand_in[node.inputs[0]] if skipped else node
        self.results = {self.stand_in[node] for node in results}
        self.readers: dict[Node, list[Node]] = {node: [] for node in self.results}
        for node in reversed(everything):
            for source in self.sources(node) if node in self.readers else ():
                self.readers.setdefault(source, []).append(node)
        self.nodes = [node for node in everything if node in self.readers]
        self.with_gradient: set[Node] = set()
        for node in self.nodes if training else ():
            if node.learns or not self.with_gradient.isdisjoint(self.sources(node)):
                self.with_gradient.add(node)

    def sources(self, node: Node) -> Sequence[Node]:
        return [self.stand_in[source] for source in node.inputs]

    def steps(
        self,
        choose: Callable[[Site], Kernel],
        batch: int,
        dtype: np.dtype[Any],
        device: str,
        weights_change: bool = False,
    ) -> list[Step]:
        """Chooses the kernels. Each runs in its last node's place, when its inputs are ready."""
        common = (self.sources, batch, self.training, dtype, device, self.with_gradient)
        taken: set[Node] = set()
        by_output: dict[Node, Step] = {}
        for node in self.nodes:
            if node in taken or not node.inputs:
                continue
            chain = self._chain(node, taken)
            kernel = choose(Site(chain, *common, weights_change or self.training))
            taken.update(kernel.nodes)
            inputs = [
                s for each in kernel.nodes for s in self.sources(each) if s not in kernel.nodes
            ]
            last = kernel.nodes[-1]
            by_output[last] = Step(kernel, tuple(inputs), last in self.with_gradient)
        return [by_output[node] for node in self.nodes if node in by_output]

    def _chain(self, first: Node, taken: set[Node]) -> list[Node]:
        chain = [first]
        while len(chain) < _LONGEST_CHAIN and chain[-1] not in self.results:
            reader, *others = self.readers[chain[-1]]
            if others or reader in taken:
                break
            chain.append(reader)
        return chain
