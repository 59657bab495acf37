"""Runs several ops on one block of samples after another, while the block is in the cache."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from will.backends.cpu.microkernels.product import even_parts
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.base.arrays import Array
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site

_BLOCK_FLOATS = 96 << 10  # fits the second-level cache of common processors, beside the weights


class Chain(Kernel):
    """What passes between fused ops reaches main memory only if the backward pass reads it."""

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
        by_cache = _BLOCK_FLOATS // sum(fused.footprint for fused in fused_ops)
        block = min(max(by_cache, *(fused.least_block for fused in fused_ops)), site.batch)
        taken, flows = 1, self._sources[0] in site.with_gradient
        for place, fused in enumerate(fused_ops):
            fused.place = place
            fused.most_samples, fused.others = block, slice(taken, taken + fused.other_count)
            fused.wants_dx, flows = flows, fused.has_backward
            taken += fused.other_count
        self.reads_input = any(
            fused.reads_input for fused in fused_ops if fused is fused_ops[0] or fused.other_count
        )
        self.reads_output = fused_ops[-1].reads_output

    def saved(self) -> dict[str, Saved]:
        kept = {key: value for fused in self.fused_ops for key, value in fused.saved().items()}
        for at, (maker, reader) in enumerate(itertools.pairwise(self.fused_ops)):
            if self._has_backward and (maker.reads_output or reader.reads_input):
                kept[f"after {at}"] = Saved(maker.delivered)
        return kept

    def prepare(self, binding: Binding) -> list[Action]:
        return [action for fused in self.fused_ops for action in fused.prepare(binding)]

    def forward(self, binding: Binding) -> list[Action]:
        first = [action for fused in self.fused_ops for action in fused.before_forward(binding)]
        if blocks := self._channel_blocks(binding):
            for block in blocks:
                self.forward_block(block)
            return [*first, Stage(self.context, [block.task for block in blocks])]
        shares = self.shares(binding)
        self.each_block(shares, binding, self.forward_block)
        return [*first, self.context.stage(shares)]

    def forward_block(self, block: Block) -> None:
        x, *kept = self.values(block)
        for fused, into in zip(self.fused_ops, kept, strict=True):
            x = fused.forward(block, x, into)

    def backward(self, binding: Binding) -> list[Action]:
        actions = [action for fused in self.fused_ops for action in fused.before_backward(binding)]
        binding = replace(binding, dx=self._in_running_order(binding.dx))
        for sweep in range(self.fused_ops[0].sweeps):
            shares = self.shares(binding)
            self.each_block(shares, binding, self._backward_block, sweep)
            actions.append(self.context.stage(shares))
            for fused in self.fused_ops:
                actions += fused.after_sweep(binding, len(shares), sweep)
        return actions

    def _backward_block(self, block: Block) -> None:
        values, dy = self.values(block), block.binding.dy.tensor[block.samples]
        for at, fused in reversed(list(enumerate(self.fused_ops))):
            into, add = None, False
            if not at and (dx := block.binding.dx[0]):
                into, add = dx.matrix.tensor[block.samples], dx.add
            if fused.has_backward:
                dy = fused.backward(block, values[at], values[at + 1], dy, into, add)

    def _in_running_order(self, gradients: Sequence[Gradient | None]) -> list[Gradient | None]:
        """Where one node feeds several fused ops, the last one's gradient arrives first."""
        result, arrived = list(gradients), set()
        for fused in reversed(self.fused_ops):
            first = 0 if fused is self.fused_ops[0] else fused.others.start
            for at in range(first, fused.others.stop):
                source = self._sources[at]
                if (gradient := gradients[self._sources.index(source)]) is not None:
                    result[at] = gradient._replace(add=gradient.add or source in arrived)
                    arrived.add(source)
        return result

    def shares(self, binding: Binding) -> list[tuple[Task, slice]]:
        samples = binding.y.columns
        return self.context.split(samples, samples * sum(fused.work for fused in self.fused_ops))

    def each_block(
        self,
        shares: Sequence[tuple[Task, slice]],
        binding: Binding,
        write: Callable[[Block], None],
        sweep: int = 0,
    ) -> None:
        for task, share in shares:
            count = share.stop - share.start
            for some in even_parts(count, -(-count // self.fused_ops[0].most_samples)):
                samples = slice(share.start + some.start, share.start + some.stop)
                with task.scope():
                    write(Block(task, samples, binding, not some.start, some.stop == count, sweep))

    def _channel_blocks(self, binding: Binding) -> list[Block]:
        """With fewer samples than threads, each task can take some of the channels instead."""
        samples, head = binding.y.columns, self.fused_ops[0]
        tasks = self.context.task_count(samples * head.work)
        if self._training or not head.splits_channels or samples >= tasks:
            return []
        shares = even_parts(head.output.channels, tasks // samples, self.context.target.lanes)
        places = list(itertools.product(range(samples), shares))
        return [
            Block(task, slice(sample, sample + 1), binding, True, True, channels=channels)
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
