"""What a chain asks of its fused ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from will.backends.cpu.jit.sizes import CACHE_LINE, round_up
from will.backends.cpu.tasks import KernelContext, Task
from will.base.arrays import Array
from will.base.shape import Shape
from will.layers.window import Window
from will.matrix import Matrix
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Site, Temporary


@dataclass(frozen=True)
class Block:
    """Some of the batch's samples, in one task."""

    task: Task
    samples: slice
    binding: Binding
    before: int = 0
    """How many samples the task's earlier blocks had."""
    last: bool = True
    sums: dict[FusedOp, Array] = field(default_factory=dict)
    """The ops' `task_sums`, which last from the task's first block to its last."""
    channels: slice = field(default_factory=lambda: slice(None))
    """The chain's output channels that it computes: all, unless there is no backward pass."""
    frames: list[tuple[Array, Window, Array]] = field(default_factory=list)
    """Each padded image that was made for it: its inside, its window and the whole."""

    @property
    def first(self) -> bool:
        return not self.before

    def part(self, some: slice) -> Block:
        samples = slice(self.samples.start + some.start, self.samples.start + some.stop)
        last = some.stop == len(self)
        return replace(self, samples=samples, before=some.start, last=last, frames=[])

    def of(self, matrix: Matrix) -> Array:
        return matrix.tensor[self.samples, ..., self.channels]

    def output(self, into: Array | None, *shape: int) -> Array:
        """`into`, or scratch for each sample if the caller does not mind where a result lies."""
        return self.task.scratch(len(self), *shape) if into is None else into

    def deliver(self, result: Array, into: Array | None, add: bool = False) -> Array:
        if into is None or into is result:
            return result
        self.task.copy(result, into, add)
        return into

    def __len__(self) -> int:
        return self.samples.stop - self.samples.start


class FusedOp:
    """A stage of a chain. Its arrays are (N, H, W, C) views of a block, with dense channels.

    An op that `waits` needs the whole batch. Each block first meets its `begin_forward`, and comes
    back for `forward` after `whole_forward`. Backward, the same are `begin_backward`,
    `after_backward` and `backward`.
    """

    description: str
    reads_input = reads_output = False
    waits = is_pointwise = False
    is_redone = False
    """Whether the backward pass recomputes the output, which is faster than keeping it."""
    splits_channels = False
    """Whether, leading a phase, it can compute some of the output's channels alone."""
    other_count = 0
    """How many inputs it has beside the first."""
    task_sums = 0
    """Floats of scratch in which a task gathers gradients."""

    # The chain sets these.
    others = slice(0, 0)
    """Where the inputs beside the first lie among the chain's."""
    wants_dx = is_last = True
    place = 0
    """The op's index in its chain."""
    most_tasks = 1
    """The most tasks that its backward pass has."""

    def __init__(self, context: KernelContext, site: Site, nodes: Sequence[Node]) -> None:
        self.context, self.nodes = context, tuple(nodes)
        self.input, self.output = (
            context.geometry.input(nodes[0]),
            context.geometry.output(nodes[-1]),
        )
        self.delivered = self.output
        """The shape that it hands on."""
        self.has_backward = nodes[-1] in site.with_gradient
        self._owned: dict[object, Array] = {}

    @property
    def work(self) -> float:
        """Vector instructions for one sample, forward."""
        return 2 * self.input.pixels * self.context.vectors(self.input.channels)

    @property
    def block_work(self) -> float:
        """The part of `work` that a phase does block by block."""
        return self.work

    @property
    def footprint(self) -> int:
        """Floats that one sample occupies in the cache."""
        return self.output.size

    @property
    def least_block(self) -> int:
        """Samples that a block needs, to be worth the weights that it pulls through the cache."""
        return 1

    def channel_ends(self, channels: int) -> list[int]:
        """The indices at which the channels can be split, from 0 to their count."""
        return [*range(0, channels, CACHE_LINE), channels]

    def overhead(self, backward: bool) -> float:
        """Vector instructions that each task costs, whatever its samples."""
        return 0

    def saved(self) -> dict[str, Saved]:
        """Ops of one chain that use the same name take turns in one buffer."""
        return {}

    def prepare(self, binding: Binding) -> list[Action]:
        return []

    def before_forward(self, binding: Binding) -> list[Action]:
        return []

    def before_backward(self, binding: Binding) -> list[Action]:
        return []

    def room_for_input(self, block: Block) -> Array | None:
        """Where it would like its input to be written, if that saves a copy."""
        return None

    def room_for_gradient(self, block: Block) -> Array | None:
        return None

    def begin_forward(self, block: Block, x: Array) -> None:
        raise NotImplementedError

    def whole_forward(self, binding: Binding, tasks: int) -> list[Action]:
        raise NotImplementedError

    def begin_backward(self, block: Block, x: Array, y: Array, dy: Array) -> None:
        raise NotImplementedError

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        raise NotImplementedError

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        """The input's gradient, if it is wanted. `x` and `y` are valid if the op reads them."""
        raise NotImplementedError

    def after_backward(self, binding: Binding, tasks: int) -> list[Action]:
        return []

    def owned(
        self, name: object, *shape: int, fill: float = 0, dtype: DTypeLike = np.float32
    ) -> Array:
        """An array that is made once, and keeps its content from call to call."""
        if (name, shape) not in self._owned:
            array = self.context.zeros(math.prod(shape), dtype).reshape(shape)
            self._owned[name, shape] = array
            if fill:
                array[...] = fill
        return self._owned[name, shape]

    def space(self, binding: Binding, name: str, *shape: int) -> Array:
        """A view of the start of a buffer that `saved` asks for."""
        return binding.saved[name].tensor.reshape(-1)[: math.prod(shape)].reshape(shape)

    def sums(self, name: str, *shape: int) -> Array:
        """Each task's own float64 totals, to be added up in a fixed order afterwards."""
        size, tasks = math.prod(shape), self.context.most_tasks
        rows = self.owned(name, tasks, round_up(size, CACHE_LINE), dtype=np.float64)
        return rows[:, :size].reshape(-1, *shape)


def temporary(floats: int, backward: bool) -> Temporary:
    return Temporary(Shape.flat(floats), per_sample=False, backward=backward)
