"""Runs several ops on one block of samples after another, while the block is in the cache."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.base.arrays import Array
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site

_BLOCK_FLOATS = 96 << 10  # fits the second-level cache of common processors, beside the weights


class Phase(NamedTuple):
    """One pass over the batch. An op that `waits` ends one phase, and begins the next."""

    ops: Sequence[FusedOp]
    waiting: FusedOp | None

    @property
    def members(self) -> Sequence[FusedOp]:
        return [*self.ops, self.waiting] if self.waiting else self.ops

    @property
    def block(self) -> int:
        """The most samples in a block."""
        by_cache = _BLOCK_FLOATS // sum(fused.footprint for fused in self.members)
        return max(by_cache, *(fused.least_block for fused in self.members))

    @property
    def work(self) -> float:
        return sum(fused.block_work for fused in self.members)

    def overhead(self, backward: bool) -> float:
        return sum(fused.overhead(backward) for fused in self.ops)


class Chain(Kernel):
    """A kernel of fused ops. A value between two is stored only if a later pass reads it."""

    def __init__(
        self,
        context: KernelContext,
        site: Site,
        nodes: Sequence[Node],
        fused_ops: Sequence[FusedOp],
    ) -> None:
        self.context, self.nodes, self.fused_ops = context, tuple(nodes), fused_ops
        self._sources = [s for node in nodes for s in site.sources(node) if s not in nodes]
        self.description = fused_ops[0].description
        self._training, self._has_backward = site.training, nodes[-1] in site.with_gradient
        taken, flows = 1, self._sources[0] in site.with_gradient
        for place, fused in enumerate(fused_ops):
            fused.place, fused.is_last = place, fused is fused_ops[-1]
            fused.others = slice(taken, taken + fused.other_count)
            fused.wants_dx, flows = flows, fused.has_backward
            taken += fused.other_count
        self.phases = list(_phases(fused_ops))
        for phase in self.phases:
            for fused in phase.ops:
                fused.most_tasks = len(self.shares(phase, site.batch, backward=True))
        self.reads_input = any(
            fused.reads_input for fused in fused_ops if fused is fused_ops[0] or fused.other_count
        )
        self.reads_output = fused_ops[-1].reads_output

    def saved(self) -> dict[str, Saved]:
        kept: dict[str, Saved] = {}
        for key, each in itertools.chain(*(fused.saved().items() for fused in self.fused_ops)):
            if key not in kept or kept[key].shape.size < each.shape.size:
                kept[key] = each
        for maker, reader in itertools.pairwise(self.fused_ops):
            is_read = maker.reads_output or (reader.reads_input and not maker.is_redone)
            if (self._has_backward and is_read) or (reader.waits and reader.reads_input):
                kept[f"after {maker.place}"] = Saved(maker.delivered)
        return kept

    def prepare(self, binding: Binding) -> list[Action]:
        return [action for fused in self.fused_ops for action in fused.prepare(binding)]

    def forward(self, binding: Binding) -> list[Action]:
        actions: list[Action] = []
        for phase in self.phases:
            actions += [action for fused in phase.ops for action in fused.before_forward(binding)]
            if blocks := self._channel_blocks(phase, binding):
                tasks = [block.task for block in blocks]
                for block in blocks:
                    self.forward_block(phase, block)
            else:
                tasks = self._each_block(phase, binding, backward=False)
            actions.append(Stage(self.context, tasks))
            if phase.waiting:
                actions += phase.waiting.whole_forward(binding, len(tasks))
        return actions

    def forward_block(self, phase: Phase, block: Block) -> None:
        values = self.values(block)
        x = values[phase.members[0].place]
        for fused in phase.ops:
            x = fused.forward(block, x, self._room(block, fused, values[fused.place + 1]))
        if phase.waiting:
            phase.waiting.begin_forward(block, x)

    def _room(self, block: Block, maker: FusedOp, kept: Array | None) -> Array | None:
        """Where an op writes: where its output is kept, or where the next op would like it."""
        if kept is None and maker.is_pointwise:
            return self.fused_ops[maker.place + 1].room_for_input(block)
        return kept

    def backward(self, binding: Binding) -> list[Action]:
        actions: list[Action] = []
        binding = replace(binding, dx=self._in_running_order(binding.dx))
        for phase in reversed(self.phases):
            learners = [fused for fused in phase.ops if fused.has_backward]
            actions += [action for fused in learners for action in fused.before_backward(binding)]
            tasks = self._each_block(phase, binding, backward=True)
            actions.append(Stage(self.context, tasks))
            actions += [a for fused in learners for a in fused.after_backward(binding, len(tasks))]
        return actions

    def _backward_block(self, phase: Phase, block: Block) -> None:
        values, dy = self.values(block), block.binding.dy.tensor[block.samples]
        for maker, reader in itertools.pairwise(phase.ops):
            if values[reader.place] is None and maker.is_redone and reader.reads_input:
                room = self._room(block, maker, None)
                values[reader.place] = maker.forward(block, values[maker.place], room)
        for fused in reversed(phase.members):
            x, y = values[fused.place : fused.place + 2]
            if not fused.has_backward:
                break
            if fused.waits and fused is not phase.waiting:
                fused.begin_backward(block, x, y, dy)
            else:
                dy = fused.backward(block, x, y, dy, *self._gradient_room(block, fused))

    def _gradient_room(self, block: Block, fused: FusedOp) -> tuple[Array | None, bool]:
        """Where the gradient of an op's input goes, and whether it is added."""
        if fused.place:
            maker = self.fused_ops[fused.place - 1]
            return maker.room_for_gradient(block) if fused.is_pointwise else None, False
        dx = block.binding.dx[0]
        return (dx.matrix.tensor[block.samples], dx.add) if dx else (None, False)

    def _in_running_order(self, gradients: Sequence[Gradient | None]) -> list[Gradient | None]:
        """The input gradients, with `add` set for all but the first to arrive.

        Where one node feeds several fused ops, the last one's gradient arrives first.
        """
        result, arrived = list(gradients), set()
        for fused in reversed(self.fused_ops):
            first = 0 if fused is self.fused_ops[0] else fused.others.start
            for at in range(first, fused.others.stop):
                source = self._sources[at]
                if (gradient := gradients[self._sources.index(source)]) is not None:
                    result[at] = gradient._replace(add=gradient.add or source in arrived)
                    arrived.add(source)
        return result

    def shares(self, phase: Phase, samples: int, backward: bool) -> list[tuple[Task, slice]]:
        return self.context.split(samples, samples * phase.work, overhead=phase.overhead(backward))

    def _each_block(self, phase: Phase, binding: Binding, backward: bool) -> list[Task]:
        write = self._backward_block if backward else self.forward_block
        shares = self.shares(phase, binding.y.columns, backward)
        for task, share in shares:
            sums = {
                fused: task.scratch(fused.task_sums)
                for fused in phase.ops
                if backward and fused.task_sums
            }
            whole = Block(task, share, binding, sums=sums)
            self.in_blocks(phase, whole, lambda block: write(phase, block))
        return [task for task, _ in shares]

    def in_blocks(self, phase: Phase, share: Block, write: Callable[[Block], None]) -> None:
        for some in even_parts(len(share), -(-len(share) // phase.block)):
            with share.task.scope():
                write(share.part(some))

    def _channel_blocks(self, phase: Phase, binding: Binding) -> list[Block]:
        """Blocks that split the channels among tasks, if there are fewer samples than threads."""
        samples, head = binding.y.columns, phase.members[0]
        tasks = self.context.task_count(samples * phase.work)
        if self._training or not head.splits_channels or samples >= tasks:
            return []
        if phase.ops and phase.waiting:  # their channels differ
            return []
        ends = head.channel_ends((head.output if phase.ops else head.input).channels)
        parts = even_parts(len(ends) - 1, tasks // samples)
        shares = [slice(ends[part.start], ends[part.stop]) for part in parts]
        places = list(itertools.product(range(samples), shares))
        return [
            Block(task, slice(sample, sample + 1), binding, channels=channels)
            for task, (sample, channels) in zip(
                self.context.tasks(len(places)), places, strict=True
            )
        ]

    def values(self, block: Block) -> list[Array]:
        """The block's input, and each fused op's output where it is kept."""
        binding = block.binding
        kept = [binding.saved.get(f"after {at}") for at in range(len(self.fused_ops) - 1)]
        between = [None if matrix is None else block.of(matrix) for matrix in kept]
        return [binding.inputs[0].tensor[block.samples], *between, block.of(binding.y)]


def _phases(fused_ops: Sequence[FusedOp]) -> Iterator[Phase]:
    start = 0
    for fused in fused_ops:
        if fused.waits:
            yield Phase(fused_ops[start : fused.place], fused)
            start = fused.place
    yield Phase(fused_ops[start:], None)
