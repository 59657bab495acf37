"""What all convolutions share, and the one that multiplies every weight by every pixel."""

import itertools
import math
from functools import partial

import numpy as np

from will.backends.cpu.jit.sizes import CACHE_LINE, even_parts, round_up
from will.backends.cpu.microkernels.blocking import panel_runs
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.microkernels.product import Finish
from will.backends.cpu.ops.base import Block, FusedOp, temporary
from will.backends.cpu.ops.frames import framed, gathering, is_padded, is_tiling, new_frame, patches
from will.backends.cpu.packing import Packed, pack
from will.backends.cpu.tasks import KernelContext
from will.base.arrays import Array
from will.layers.conv import Conv
from will.net import Node
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Site

_LEAST_PIXELS = 96
_CACHED_FLOATS, _NEARBY_FLOATS = 32 << 10, 512 << 10  # of weights: in the second, the third level
_NEARBY_COST, _FAR_COST = 1, 2.5  # vector instructions in the time that one float takes to arrive


def fetch_cost(floats: int) -> float:
    """The time that so many weights take to reach the core, in vector instructions."""
    return floats * (_FAR_COST if floats > _NEARBY_FLOATS else _NEARBY_COST * is_cold(floats))


def is_cold(floats: int) -> bool:
    return floats > _CACHED_FLOATS


def overlapped(work: float, fetching: float) -> float:
    """The total time, given that prefetching hides most of the shorter of the two."""
    return max(work, fetching) + min(work, fetching) / 4


class Convolution(FusedOp):
    """A conv. Each task sums its own samples' weight gradient, and those are then added."""

    reads_input = True

    def __init__(self, context: KernelContext, site: Site, node: Node, op: Conv) -> None:
        super().__init__(context, site, [node])
        self.node, self.op, self.window = node, op, context.geometry.window(op)
        self.taps = (op.window.rows.size, op.window.columns.size)
        self.weight_shape = (*self.taps, self.input.channels // op.groups, op.channel)
        self.weight_size = math.prod(self.weight_shape)
        self._batch = site.batch

    def overhead(self, backward: bool) -> float:
        return self.weight_size * (2 if backward else 0.25)

    def saved(self) -> dict[str, Saved]:
        size = (self.most_tasks - 1) * self._row_size
        return (
            {"weight gradients": temporary(size, backward=True)}
            if size and self.node.learns
            else {}
        )

    def weight(self, binding: Binding) -> Array:
        return binding.parameters.of(self.node)["weight"].tensor.reshape(self.weight_shape)

    def bias(self, block: Block) -> Array | None:
        named = block.binding.parameters.of(self.node)
        return named["bias"].tensor[0, block.channels] if self.op.need_bias else None

    def weight_gradient(self, binding: Binding, task: int = 0) -> Array:
        """A task's own weight gradient. The first task writes the real one."""
        if task:
            rows = self.space(binding, "weight gradients", task, self._row_size)
            return rows[-1, : self.weight_size].reshape(self.weight_shape)
        return binding.parameters.gradients_of(self.node)["weight"].tensor.reshape(
            self.weight_shape
        )

    def gather_bias_gradient(self, block: Block, dy: Array) -> None:
        if self.op.need_bias and self.node.learns:
            total = self.sums("bias", self.op.channel)[block.task.index]
            if block.first:
                block.task.clear(total[None])
            block.task.each(COPY, [dy], sums=[total])

    def after_backward(self, binding: Binding, tasks: int) -> list[Action]:
        actions = self.sum_bias_gradient(binding, tasks)
        if tasks > 1 and self.node.learns:
            rows = self.space(binding, "weight gradients", tasks - 1, self._row_size)
            total = self.weight_gradient(binding)
            actions.append(self.context.sum_rows(rows[:, : total.size], total, add=True))
        return actions

    def sum_bias_gradient(self, binding: Binding, tasks: int) -> list[Action]:
        if (total := binding.parameters.gradients_of(self.node).get("bias")) is None:
            return []
        return [self.context.sum_rows(self.sums("bias", self.op.channel)[:tasks], total.tensor)]

    def kept(self, binding: Binding, key: object, count: int) -> Array:
        """An array for data derived from the weights. All programs that run them share it."""
        return self.context.shared(binding.parameters, (self.node.name, key), count)

    @property
    def _row_size(self) -> int:
        return round_up(self.weight_size, CACHE_LINE)


class DirectConv(Convolution):
    """The product of the image's patches, read in place, and the packed weights."""

    def __init__(self, context: KernelContext, site: Site, node: Node, op: Conv) -> None:
        super().__init__(context, site, node, op)
        self.splits_channels = op.groups == 1

    @property
    def work(self) -> float:
        groups, samples = self.op.groups, min(self._batch, self.least_block)
        vectors = groups * self.context.vectors(self.op.channel // groups)
        work = self.output.pixels * math.prod(self.weight_shape[:3]) * vectors
        return overlapped(work, fetch_cost(self.weight_size) / samples)

    @property
    def footprint(self) -> int:
        return self.input.size + self.output.size

    @property
    def least_block(self) -> int:
        pixels = _LEAST_PIXELS * (4 if self.weight_size > _NEARBY_FLOATS else 1)
        return -(-pixels // self.output.pixels)

    def channel_ends(self, channels: int) -> list[int]:
        runs = panel_runs(self.context.target, channels)
        return [0, *itertools.accumulate(width for count, width in runs for _ in range(count))]

    def prepare(self, binding: Binding) -> list[Action]:
        weight = self.weight(binding).reshape(*self.weight_shape[:3], self.op.groups, -1)
        by_group = np.moveaxis(weight, 3, 0)
        copies = [
            *self._packed(binding).beside(by_group.reshape(len(by_group), -1, weight.shape[-1]))
        ]
        if self.has_backward and self.wants_dx:
            copies += self._transposed(binding).beside(by_group.swapaxes(3, 4))
        tasks = self.context.tasks(self.context.task_count(weight.size / 2, overhead=0))
        for turn, (part, run) in enumerate(copies):
            for at, some in enumerate(even_parts(run.shape[-3], len(tasks))):
                task = tasks[(turn + at) % len(tasks)]
                pack(task, part[..., some, :, :], run[..., some, :, :])
        return [self.context.stage([(task, slice(None)) for task in tasks])]

    def room_for_input(self, block: Block) -> Array | None:
        return (
            new_frame(block, self.window, self.input.channels) if is_padded(self.window) else None
        )

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        weight = self._packed(block.binding).columns(block.channels)
        width = len(range(self.op.channel)[block.channels])
        y, bias = block.output(into, *self.output.hwc[:2], width), self.bias(block)
        windows = patches(framed(block, x, self.window), self.window)
        for group, (reads, writes) in enumerate(self._groups()):
            finish = Finish(None if bias is None else bias[writes])
            weight[group].multiply(block.task, windows[..., reads], y[..., writes], finish=finish)
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task = block.task
        self.gather_bias_gradient(block, dy)
        if self.node.learns:
            with task.scope():
                self._weight_gradient(block, x, dy)
        if not self.wants_dx:
            return None
        # One product for each place in the window, since within one no two pixels overlap.
        tiles = is_tiling(self.window)
        windows, dx = gathering(block, self.window, self.input.channels, into, add, not tiles)
        windows = windows.transpose(3, 4, 0, 1, 2, 5)
        each_tap, adds = (
            np.broadcast_to(dy, self.taps + dy.shape),
            not tiles or (add and dx is into),
        )
        weight = self._transposed(block.binding)
        for group, (reads, writes) in enumerate(self._groups()):
            weight[group].multiply(task, each_tap[..., writes], windows[..., reads], adds)
        return block.deliver(dx, into, add)

    def _weight_gradient(self, block: Block, x: Array, dy: Array) -> None:
        task, pixel = block.task, dy.strides[2]
        if dy.strides[:2] != (pixel * self.output.pixels, pixel * self.output.width):
            dy = block.deliver(dy, task.scratch(*dy.shape))
        by_tap = patches(framed(block, x, self.window), self.window).transpose(3, 4, 5, 0, 1, 2)
        pixels = dy.reshape(-1, self.op.channel)
        gradient = self.weight_gradient(block.binding, task.index)
        for reads, writes in self._groups():
            task.multiply(
                by_tap[:, :, reads], pixels[:, writes], gradient[..., writes], add=not block.first
            )

    def _groups(self) -> list[tuple[slice, slice]]:
        reads, writes = self.weight_shape[2], self.op.channel // self.op.groups
        return [
            (slice(group * reads, (group + 1) * reads), slice(group * writes, (group + 1) * writes))
            for group in range(self.op.groups)
        ]

    def _packed(self, binding: Binding) -> Packed:
        depth, groups = math.prod(self.weight_shape[:3]), self.op.groups
        return self._in_panels(binding, "forward", depth, self.op.channel // groups, groups)

    def _transposed(self, binding: Binding) -> Packed:
        reads, groups = self.weight_shape[2], self.op.groups
        return self._in_panels(
            binding, "backward", self.op.channel // groups, reads, groups, *self.taps
        )

    def _in_panels(self, binding: Binding, key: str, depth: int, width: int, *stack: int) -> Packed:
        allocate, cold = partial(self.kept, binding, key), is_cold(self.weight_size)
        return Packed(self.context.target, depth, width, allocate, cold, stack=stack)
