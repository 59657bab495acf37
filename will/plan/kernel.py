"""The contract between a plan and a backend: rules offer kernels, and kernels give actions."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from will.matrix import Matrix
from will.net import Node
from will.ops.base import Batch, Saved
from will.plan.parameters import Parameters

Action = Callable[[], None]


@dataclass(frozen=True)
class Site:
    """A place in the plan that needs a kernel."""

    chain: Sequence[Node]
    """The node to run, then its only reader, and so on. A kernel takes some from the front."""
    sources: Callable[[Node], Sequence[Node]]
    """A node's inputs, once ops that change nothing are left out."""
    batch: int
    """The most samples that will be run at once."""
    training: bool
    dtype: np.dtype[Any]
    device: str
    with_gradient: Container[Node]
    """The nodes whose gradient the backward pass needs."""
    weights_change: bool = False
    """Whether the net is being trained, so that what is derived from weights is soon stale."""

    def trains(self, node: Node) -> bool:
        """Whether the op behaves as in training. A frozen bn does not; a frozen dropout does."""
        return self.training and not (node.frozen and node.parameters)


class Gradient(NamedTuple):
    """Where an input's gradient goes, and whether it is added to what is there or written."""

    matrix: Matrix
    add: bool


@dataclass(frozen=True)
class Binding:
    """A kernel's matrices, for one number of samples."""

    inputs: Sequence[Matrix]
    """The inputs of the kernel's nodes that come from outside it, in order."""
    y: Matrix
    dx: Sequence[Gradient | None]
    """Each input's gradient, or None if nobody needs it."""
    dy: Matrix
    saved: dict[str, Matrix]
    parameters: Parameters
    batch: Batch


@dataclass(frozen=True)
class Temporary(Saved):
    """Space that a kernel needs only while its forward pass runs, or its backward pass."""

    backward: bool = False


class Kernel:
    """A way to run one node, or a chain of them. Its declarations are those of `Op`."""

    nodes: tuple[Node, ...]
    description: str
    """What the kernel is and why it was chosen, for `--summary`."""
    reads_input: bool = True
    reads_output: bool = True
    in_place: bool = False
    scratch_bytes: int = 0
    """The memory that it takes while it runs, beside the plan's buffers."""

    def saved(self) -> dict[str, Saved]:
        return {}

    def prepare(self, binding: Binding) -> list[Action]:
        """What must be redone whenever the parameters have changed."""
        return []

    def forward(self, binding: Binding) -> list[Action]:
        raise NotImplementedError

    def backward(self, binding: Binding) -> list[Action]:
        """Fills `binding.dx`, and writes the gradients of the nodes that learn."""
        raise NotImplementedError


Rule = Callable[[Site], Kernel | str | None]
"""Gives a kernel, or the reason why it cannot, or None if the site is none of its business."""
