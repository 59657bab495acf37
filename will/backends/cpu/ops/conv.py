"""Convolutions that multiply every weight by every pixel that it meets."""

import math

import numpy as np

from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.microkernels.window import fold, spread
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.tasks import KernelContext
from will.base.arrays import Array
from will.layers.conv import Conv
from will.net import Node
from will.plan.kernel import Action, Binding, Site


class Convolution(FusedOp):
    """Each task gathers its own samples' gradient of the weights; they are added up afterwards."""

    reads_input = True

    def __init__(self, context: KernelContext, site: Site, node: Node, op: Conv) -> None:
        super().__init__(context, site, [node])
        self.op, self.window = op, context.geometry.window(op)
        self.splits_channels = op.groups == 1
        self.taps = (op.window.rows.size, op.window.columns.size)
        self.weight_shape = (*self.taps, self.input.channels // op.groups, op.channel)

    def weight(self, binding: Binding) -> Array:
        return binding.parameters.of(self.nodes[0])["weight"].tensor.reshape(self.weight_shape)

    def bias(self, block: Block) -> Array | None:
        named = block.binding.parameters.of(self.nodes[0])
        return named["bias"].tensor[0, block.channels] if self.op.need_bias else None

    def gathered(self, binding: Binding, name: str) -> Array:
        """A row for each task."""
        if name == "bias":
            return self.sums(name, self.op.channel)
        size = math.prod(self.weight_shape)
        return self.borrowed(binding, name, self.context.threads, -(-size // 16) * 16)[:, :size]

    def weight_gradient(self, block: Block) -> Array:
        return self.gathered(block.binding, "weight")[block.task.index].reshape(self.weight_shape)

    def gather_bias_gradient(self, block: Block, dy: Array) -> None:
        if self.op.need_bias:
            total = self.gathered(block.binding, "bias")[block.task.index]
            if block.first:
                block.task.clear(total[None])
            block.task.each(COPY, [dy], sums=[total])

    def after_sweep(self, binding: Binding, tasks: int, sweep: int) -> list[Action]:
        gradients = binding.parameters.gradients_of(self.nodes[0]).items()
        return [
            self.context.sum_rows(self.gathered(binding, name)[:tasks], g.tensor)
            for name, g in gradients
        ]


class DirectConv(Convolution):
    """The product of the image's patches, read in place, and the weights."""

    @property
    def work(self) -> float:
        groups = self.op.groups
        vectors = groups * self.context.vectors(self.op.channel // groups)
        return self.output.pixels * math.prod(self.weight_shape[:3]) * vectors

    @property
    def footprint(self) -> int:
        return self.input.size + self.output.size

    @property
    def least_block(self) -> int:
        return -(-96 // self.output.pixels)

    def prepare(self, binding: Binding) -> list[Action]:
        if not (self.has_backward and self.wants_dx):
            return []
        weight = self.weight(binding).reshape(-1, *self.weight_shape[2:])
        shares = self.context.split(len(weight), weight.size)
        for task, taps in shares:
            task.copy(
                weight[taps].swapaxes(1, 2),
                self._transposed().reshape(weight.swapaxes(1, 2).shape)[taps],
            )
        return [self.context.stage(shares)]

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        weight = self.weight(block.binding).reshape(-1, self.op.channel)[:, block.channels]
        y, bias = block.output(into, *self.output.hwc[:2], weight.shape[1]), self.bias(block)
        windows = self.window_patches(block, x, self.window)
        for reads, writes in self._groups():
            first = None if bias is None else bias[writes]
            block.task.multiply(windows[..., reads], weight[:, writes], y[..., writes], first)
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task = block.task
        if dy.strides[:2] != (
            dy.strides[2] * self.output.pixels,
            dy.strides[2] * self.output.width,
        ):
            dy = block.deliver(dy, task.scratch(*dy.shape))
        self.gather_bias_gradient(block, dy)
        by_tap = self.window_patches(block, x, self.window).transpose(3, 4, 5, 0, 1, 2)
        pixels, gradient = dy.reshape(-1, self.op.channel), self.weight_gradient(block)
        for reads, writes in self._groups():
            task.multiply(
                by_tap[:, :, reads], pixels[:, writes], gradient[..., writes], add=not block.first
            )
        if not self.wants_dx:
            return None
        # One product for each place in the window, since within one no two pixels overlap.
        windows, dx = self.gathering(block, self.window, self.input.channels, into, add, clear=True)
        windows, each_tap = (
            windows.transpose(3, 4, 0, 1, 2, 5),
            np.broadcast_to(dy, self.taps + dy.shape),
        )
        for reads, writes in self._groups():
            weight = self._transposed()[:, :, writes]
            task.multiply(each_tap[..., writes], weight, windows[..., reads], add=True)
        return block.deliver(dx, into, add)

    def _groups(self) -> list[tuple[slice, slice]]:
        reads, writes = self.weight_shape[2], self.op.channel // self.op.groups
        return [
            (slice(group * reads, (group + 1) * reads), slice(group * writes, (group + 1) * writes))
            for group in range(self.op.groups)
        ]

    def _transposed(self) -> Array:
        reads = self.weight_shape[2]
        width = self.context.vectors(reads) * self.context.target.lanes
        return self.owned("transposed", *self.taps, self.op.channel, width)[..., :reads]


class Depthwise(Convolution):
    """Each channel has a window of weights to itself, so vectors run across the channels."""

    description = "depthwise, since each group is one channel"

    @property
    def work(self) -> float:
        return 2 * self.output.pixels * self.window.size * self.context.vectors(self.op.channel)

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y, bias = block.output(into, *self.output.hwc), self.bias(block)
        windows = self.window_patches(block, x, self.window)
        block.task.calls.append(fold("weights", windows, y, self.weight(block.binding).reshape(-1)))
        if bias is not None:
            block.task.copy(bias, y, add=True)
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task, gradient = block.task, self.weight_gradient(block)
        self.gather_bias_gradient(block, dy)
        of_block = task.scratch(*self.taps, self.op.channel)  # short sums round less
        task.clear(of_block)
        windows = self.window_patches(block, x, self.window)
        for row, weights in enumerate(of_block):
            places = [windows[:, :, :, row, column] for column in range(len(weights))]
            task.each(lambda dy, *xs: [dy * x for x in xs], [dy, *places], sums=list(weights))
        task.copy(of_block, gradient[:, :, 0], add=not block.first)
        if not self.wants_dx:
            return None
        windows, dx = self.gathering(block, self.window, self.op.channel, into, add, clear=True)
        task.calls.append(
            spread("weights", windows, dy, self.weight(block.binding).reshape(-1), True)
        )
        return block.deliver(dx, into, add)
