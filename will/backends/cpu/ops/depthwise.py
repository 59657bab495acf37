"""A convolution in which each channel has a window of weights to itself."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from will.backends.cpu.microkernels.depthwise import depthwise, depthwise_gradient
from will.backends.cpu.ops.base import Block
from will.backends.cpu.ops.conv import Convolution
from will.backends.cpu.ops.frames import framed, is_padded, new_frame, patches
from will.base.arrays import Array
from will.layers.window import Slide, Window


class _Comb(NamedTuple):
    """A polyphase component: every stride-th input. Its gradient is a conv of stride 1."""

    inputs: slice
    taps: slice
    """The window's taps that meet these inputs, from the last to the first."""
    slide: Slide | None
    """The window's path over the output. None if no tap meets these inputs."""
    first: int = 0
    """The output index at which that path starts, which may be out of range."""


class Depthwise(Convolution):
    description = "depthwise, since each group is one channel"

    @property
    def work(self) -> float:
        return 2 * self.output.pixels * self.window.size * self.context.vectors(self.op.channel)

    def room_for_input(self, block: Block) -> Array | None:
        return new_frame(block, self.window, self.op.channel) if is_padded(self.window) else None

    def room_for_gradient(self, block: Block) -> Array | None:
        return new_frame(block, self._around_output, self.op.channel) if self.wants_dx else None

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y, weight = block.output(into, *self.output.hwc), self.weight(block.binding)[:, :, 0]
        windows = patches(framed(block, x, self.window), self.window)
        block.task.calls.append(depthwise(windows, weight, y, self.bias(block), False))
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task = block.task
        self.gather_bias_gradient(block, dy)
        if self.node.learns:
            of_block = task.scratch(
                *self.taps, self.op.channel, dense=True
            )  # short sums round less
            task.clear(of_block)
            windows = patches(framed(block, x, self.window), self.window)
            task.calls.append(depthwise_gradient(windows, dy, of_block))
            gradient = self.weight_gradient(block.binding, task.index)
            task.copy(of_block, gradient[:, :, 0], add=not block.first)
        if not self.wants_dx:
            return None
        around, weight = self._around_output, self.weight(block.binding)[:, :, 0]
        frame, dx = framed(block, dy, around), block.output(into, *self.input.hwc)
        for rows, columns in itertools.product(
            _combs(self.window.rows), _combs(self.window.columns)
        ):
            part = dx[:, rows.inputs, columns.inputs]
            if rows.slide and columns.slide:
                corner = frame[
                    :, around.rows.before + rows.first :, around.columns.before + columns.first :
                ]
                seen = corner[:, : rows.slide.length, : columns.slide.length]
                windows = patches(seen, Window(rows.slide, columns.slide))
                task.calls.append(
                    depthwise(windows, weight[rows.taps, columns.taps], part, None, add)
                )
            elif not add:
                task.clear(part)
        return dx

    @cached_property
    def _around_output(self) -> Window:
        def around(slide: Slide) -> Slide:
            spans = [(c.first, c.first + c.slide.length) for c in _combs(slide) if c.slide]
            starts, stops = zip(*spans, (0, slide.steps), strict=True)
            return Slide(slide.steps, 1, 1, -min(starts), max(stops) - slide.steps)

        return Window(around(self.window.rows), around(self.window.columns))


def _combs(slide: Slide) -> Iterator[_Comb]:
    for start in range(min(slide.stride, slide.length)):
        inputs = slice(start, slide.length, slide.stride)
        places = {tap: start + slide.before - tap * slide.dilation for tap in range(slide.size)}
        taps = [tap for tap in reversed(places) if places[tap] % slide.stride == 0]
        if not taps:
            yield _Comb(inputs, slice(0), None)
            continue
        gap = taps[0] - taps[1] if len(taps) > 1 else slide.size
        dilation = max(gap * slide.dilation // slide.stride, 1)
        length = len(range(slide.length)[inputs]) + (len(taps) - 1) * dilation
        over_output = Slide(length, len(taps), dilation=dilation)
        yield _Comb(
            inputs, slice(taps[0], None, -gap), over_output, places[taps[0]] // slide.stride
        )
